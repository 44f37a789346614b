/* Three requests with one content, each under a key that an SDK invented. Each is for one of two
   actions: a retry of one that has had no answer, or the second action. People answer truthfully.

   Time is left out, so every earlier row is recent. -DWITHOUT=NAME removes a guard. */

#define OPEN_IS_A_REPEAT 1
#define ASKS 2
#define REQUESTS_TAKE_TURNS 3
#define CLAIM_WAITS_FOR_APPROVAL 4
#define ONE_FURTHER_KEY 5
#define STANDS_IN 6
#define ANSWERED_IS_NO_REPEAT 7
#ifndef WITHOUT
#define WITHOUT 0
#endif
#define guard(name) (WITHOUT != name)

#define REQUESTS 3
#define NONE 9

mtype = { queued, in_flight, accepted, failed, unknown, same_action };

/* The ledger. Rows are numbered as they are recorded. */
byte rows;
mtype state[REQUESTS];
bool awaits[REQUESTS], owes[REQUESTS], has_a_further_key[REQUESTS];

/* The world: what each row was meant as, and the effects of each action. `guessed` counts the keys
   that were given a row's answer on a guess, and `is_heard` says that its own caller got it. */
byte meant[REQUESTS], effects[2], guessed[REQUESTS];
bool has_acted[REQUESTS], is_heard[REQUESTS];

#define is_open(r) (state[r] == queued || state[r] == in_flight || state[r] == unknown)

inline decide() {
    earlier = (rows > 0 -> rows - 1 : NONE);
    is_repeat = false; is_asked = false;
    if
    :: earlier == NONE
    :: earlier != NONE && is_open(earlier) -> is_repeat = guard(OPEN_IS_A_REPEAT)
    :: earlier != NONE && state[earlier] == failed
    :: earlier != NONE && !is_open(earlier) && state[earlier] != failed ->
        is_repeat = (owes[earlier] || !guard(ANSWERED_IS_NO_REPEAT)) && !has_a_further_key[earlier];
        assert(is_heard[earlier] <= !is_repeat);
        is_asked = !is_repeat && guard(ASKS)
    fi
}

inline record() {
    if
    :: is_repeat -> row = earlier
    :: else -> row = rows; rows++;
        state[row] = queued; awaits[row] = is_asked; owes[row] = true; meant[row] = action
    fi
}

active [REQUESTS] proctype request() {
    byte action, earlier, row;
    bool is_repeat, is_asked;
    if :: action = 0 :: action = 1 fi;
again:
    if
    :: atomic { guard(REQUESTS_TAKE_TURNS) -> decide(); record() }
    :: !guard(REQUESTS_TAKE_TURNS) -> atomic { decide() }; atomic { record() }
    fi;
    if
    /* A 504, a hang-up or a crash. */
    :: true
    :: atomic { !is_open(row) && !is_repeat ->
        /* The reply may be cut after it has left. */
        owes[row] = false; if :: is_heard[row] = true :: true fi }
    :: atomic { !is_open(row) && is_repeat ->
        if
        :: has_a_further_key[row] && guard(ONE_FURTHER_KEY) -> goto again
        :: else -> has_a_further_key[row] = true; owes[row] = false;
            guessed[row]++; assert(guessed[row] <= 1)
        fi }
    fi
}

#define is_taken(r) ((r != 0 && rows > 0 && meant[0] == meant[r] && could_act(0)) || \
                     (r != 1 && rows > 1 && meant[1] == meant[r] && could_act(1)) || \
                     (r != 2 && rows > 2 && meant[2] == meant[r] && could_act(2)))
#define could_act(r) (state[r] != same_action && !awaits[r] && (state[r] != failed || r == rows - 1))

proctype row_of(byte r) {
end:
    do
    :: atomic { r < rows && state[r] == queued && (!awaits[r] || !guard(CLAIM_WAITS_FOR_APPROVAL)) ->
        state[r] = in_flight; awaits[r] = false;
        if
        :: has_acted[r] = true; effects[meant[r]]++
        :: true
        fi;
        /* A request that follows a refusal is new, whichever action the refused row was for. */
        assert(effects[meant[r]] <= 1 || (r == 2 && state[1] == failed && state[0] != failed)) }
    :: atomic { r < rows && (state[r] == in_flight || state[r] == unknown) ->
        state[r] = (has_acted[r] -> accepted : failed) }
    :: atomic { r < rows && state[r] == in_flight -> state[r] = unknown }
    /* A person retries it, unless a look-alike stands in for it. */
    :: atomic { r < rows && state[r] == failed && owes[r] && (r == rows - 1 || !guard(STANDS_IN)) ->
        state[r] = queued }
    :: atomic { r < rows && awaits[r] ->
        if
        :: is_taken(r) -> state[r] = same_action
        :: else
        fi;
        awaits[r] = false }
    od
}

init {
    atomic { run row_of(0); run row_of(1); run row_of(2) }
}
