-- What the chain seals of an intent's recipient and summary. This is a stored format.
-- Erasing those puts the digest in its salt's place, so the seal holds and confirms no guess.
SELECT CASE WHEN erased_at IS NOT NULL AND recipient = '' AND summary = '' THEN salt
            ELSE encode(substring(sha256(uuid_send(salt) || convert_to(
                     to_json(ARRAY[recipient, summary])::text, 'UTF8')), 1, 16), 'hex')::uuid END
