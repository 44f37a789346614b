/* One action under two keys: a caller, a worker for each row, and people who can be wrong.

   protocol.pml checks one row in detail. Here an attempt is two steps, its claim and its end.
   -DWITHOUT=NAME removes a guard. */

#define TWIN_WAITS 1
#define CLAIMS_TAKE_TURNS 2
#define DOUBT_BARS 3
#define RETRY_BARS 4
#define STAND_IN 5
#define RECORD_AND_RETRY_TAKE_TURNS 6
#define FINDING_BARS 7
#define CLAIM_SEES_A_COMEBACK 8
#define WITHDRAWAL_BARS 9
#define REPLAY_SEES_A_COMEBACK 10
#define REPLAY_SEES_TWIN 11
#define NO_CANCEL_PAST_A_FINDING 12
#ifndef WITHOUT
#define WITHOUT 0
#endif
#define guard(name) (WITHOUT != name)

#define ATTEMPTS 3
#define DECISIONS 4

mtype = { absent, queued, in_flight, accepted, failed, unknown, closed };

/* The ledger. `in_place` marks a row that was recorded or retried after its twin failed. */
mtype state[2] = absent;
bool in_doubt[2], bars[2], cleared[2], has_failed[2], in_place[2], is_replay[2];
bool was_withdrawn[2], was_retried[2];
byte count[2], decisions;

/* The world. A wrong finding that still stands hides a row's effect. `allowed` counts the further
   effects that a resend at risk, a `despite`, or a second key of the caller's own wish has paid for. */
byte allowed;
bool effects[2], denied[2], told_failed, is_own_wish;

#define twin (1 - r)
#define is_open(r) (in_doubt[r] && state[r] != closed)
#define unsettled(r) (state[r] == in_flight || is_open(r))
#define known(r) (effects[r] && !denied[r])
#define came_back (in_place[r] && bars[twin] && !was_retried[twin])
#define went_instead (was_withdrawn[r] && (state[twin] == accepted || \
                      (state[twin] != queued && (in_doubt[twin] || bars[twin]))))
#define is_covered (!(came_back && guard(REPLAY_SEES_A_COMEBACK)) && \
                    !(went_instead && guard(REPLAY_SEES_TWIN)))
#define is_clear (!(unsettled(twin) && guard(TWIN_WAITS)) && (!is_replay[r] || is_covered) && \
                  !(came_back && !in_doubt[r] && guard(CLAIM_SEES_A_COMEBACK)))
#define may_record (!bars[0] && (!is_open(0) || !guard(DOUBT_BARS)))
#define stands_in(t) (state[t] != absent && (bars[t] || in_doubt[t] || \
                      (state[t] != failed && state[t] != closed)))
#define may_decide (decisions < DECISIONS)

inline fail(r) {
    state[r] = failed; in_doubt[r] = false; bars[r] = false; has_failed[r] = true;
    was_retried[r] = was_retried[r] && state[twin] != absent && state[twin] != failed;
    told_failed = told_failed || r == 0
}

inline record() {
    state[1] = queued; in_place[1] = has_failed[0]
}

active proctype caller() {
    atomic { state[0] = queued }
end:
    if
    :: atomic { state[0] != failed && may_record -> is_own_wish = true; allowed++; record() }
    /* It obeys `intent.failed`, however late, or gives up waiting for a row in doubt. */
    :: atomic { (told_failed || state[0] == unknown) && may_record &&
                guard(RECORD_AND_RETRY_TAKE_TURNS) -> record() }
    :: told_failed && may_record && !guard(RECORD_AND_RETRY_TAKE_TURNS) -> atomic { record() }
    fi
}

inline claim() {
    count[r]++; state[r] = in_flight;
    if
    :: is_replay[r] && effects[r] -> has_acted = true     /* the provider knows the key */
    :: !is_replay[r] || !effects[r] ->
        /* A second key is a wish of its own only once the first is settled. */
        if
        :: known(0) || known(1) -> assert(allowed > (is_own_wish && unsettled(twin))); allowed--
        :: else
        fi;
        effects[r] = true; denied[r] = false; has_acted = true
    :: true
    fi;
    is_replay[r] = false
}

proctype worker(byte r) {
    bool has_acted, saw_it;
end:
    do
    :: atomic { state[r] == queued && is_clear && guard(CLAIMS_TAKE_TURNS) -> claim() }
    :: atomic { state[r] == queued && is_clear && !guard(CLAIMS_TAKE_TURNS) && !saw_it ->
        saw_it = true }
    :: atomic { saw_it && state[r] == queued -> saw_it = false; claim() }
    :: atomic { state[r] == queued && !in_doubt[r] && came_back ->
        state[r] = closed; bars[r] = false }
    :: atomic { state[r] == in_flight ->
        if
        :: has_acted -> state[r] = accepted; in_doubt[r] = false
        :: !has_acted && !in_doubt[r] -> fail(r)
        :: !has_acted && !in_doubt[r] && count[r] < ATTEMPTS -> state[r] = queued
        :: state[r] = unknown; in_doubt[r] = true
        fi;
        has_acted = false }
    od
}

#define may_resend (state[r] == unknown && may_decide && count[r] < ATTEMPTS && !is_open(twin))

proctype people(byte r) {
end:
    do
    /* Marked failed, rightly or wrongly. */
    :: atomic { state[r] == unknown && may_decide ->
        decisions++; cleared[r] = true; denied[r] = true; fail(r) }
    :: atomic { state[r] == unknown && effects[r] ->
        state[r] = accepted; in_doubt[r] = false; denied[r] = false }
    :: atomic { state[r] == unknown -> state[r] = closed }
    :: atomic { may_resend -> decisions++; allowed++; bars[r] = true; state[r] = queued }
    :: atomic { may_resend ->
        decisions++; is_replay[r] = true; bars[r] = true; state[r] = queued }
    /* A retry, by a person or a plan. Past a twin, it is a `despite`. */
    :: atomic { state[r] == failed && !bars[r] && may_decide && count[r] < ATTEMPTS &&
                !is_open(twin) ->
        decisions++; allowed = allowed + (stands_in(twin) && guard(STAND_IN));
        in_place[r] = has_failed[twin] && !stands_in(twin);
        was_retried[twin] = was_retried[twin] && !in_place[r];
        was_retried[r] = true; bars[r] = guard(RETRY_BARS); state[r] = queued }
    /* A failed row is found accepted, and perhaps marked so. */
    :: atomic { state[r] == failed && denied[r] && effects[r] ->
        denied[r] = false; bars[r] = guard(FINDING_BARS);
        if :: state[r] = accepted :: true fi }
    :: atomic { state[r] == failed && cleared[r] && may_decide ->
        decisions++; cleared[r] = false; denied[r] = false; was_withdrawn[r] = true;
        state[r] = unknown; in_doubt[r] = true; bars[r] = guard(WITHDRAWAL_BARS) }
    :: atomic { state[r] == failed && (!bars[r] || !guard(NO_CANCEL_PAST_A_FINDING)) ->
        state[r] = closed; bars[r] = false }
    /* A permit lapses while a twin is in the way. */
    :: atomic { state[r] == queued && in_doubt[r] -> is_replay[r] = false; state[r] = unknown }
    od
}

#define is_settled(r) (state[r] != queued && !unsettled(r))

init {
    atomic { run worker(0); run worker(1); run people(0); run people(1) }
end:
    if
    :: atomic { state[0] == in_flight && state[1] == in_flight -> assert(state[0] != state[1]) }
    :: atomic { timeout -> assert(is_settled(0) && is_settled(1)) }
    fi
}
