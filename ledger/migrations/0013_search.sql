-- Every run of three characters, for search. Line by line, because substr counts from the start.
CREATE FUNCTION ledger_trigrams(labels text, content text) RETURNS tsvector
LANGUAGE sql IMMUTABLE PARALLEL SAFE COST 1000 AS $$
    SELECT array_to_tsvector(ARRAY(
        SELECT substr(line, generate_series(1, length(line) - 2), 3)
        FROM unnest(string_to_array(labels || E'\n' || content, E'\n')) line))
$$;
