/* One intent, two workers, the sweep, a provider, an operator and an approver.

   Each guard is a name that -DWITHOUT=NAME removes, and -DHAS_KEYS=0 takes away the provider's key
   retention. Every counter is bounded and no step can
   repeat for ever, so every run ends, and the end must find the row settled. */

#define ATOMIC_CLAIM 1
#define DEADLINE 2
#define LEASE_MEANS_UNKNOWN 3
#define FENCE 4
#define DOUBT_STICKS 5
#define FRESH_EVIDENCE 6
#define EMPTY_IS_NO_PROOF 7
#define SETTLE_TIME 8
#define COVER_AT_CLAIM 9
#define APPROVAL_NAMES_VERSION 10
#define PERMIT_NEEDED 11
#define SWEEP 12
#ifndef WITHOUT
#define WITHOUT 0
#endif
#ifndef HAS_KEYS
#define HAS_KEYS 1
#endif
#define guard(name) (WITHOUT != name)

#define ATTEMPTS 3
#define DECISIONS 3

mtype = { queued, in_flight, accepted, failed, unknown, closed };
mtype = { none, nothing_found, not_accepted, replay, risk, fail };
mtype = { claimed, checked, sent, acted, refused };

/* The ledger. `doubtful` has a bit for each attempt that no answer or proof has cleared. */
mtype state = queued, evidence = none, permit = none, asked = none;
byte count, decisions, doubtful;
bool in_doubt, was_cleared, declared, reopened, stopped, withdrew;

/* The world. `call` says how far each attempt really got. */
mtype call[ATTEMPTS + 1];
byte effects, risks;
bool has_keys = HAS_KEYS, covered = HAS_KEYS, remembered;

#define moving(a) (call[a] == checked || call[a] == sent)
/* Assumptions 1 and 2: after the lease and the settle time, no request is still on its way. */
#define quiet (!moving(1) && !moving(2) && !moving(3))
#define holds(a) (state == in_flight && count == a)
#define claimable (state == queued && count < ATTEMPTS && \
                   (permit != replay || covered || !guard(COVER_AT_CLAIM)))
#define is_proof (evidence == not_accepted || \
                  (evidence == nothing_found && !guard(EMPTY_IS_NO_PROOF)))
#define may_decide (state == unknown && evidence != none && decisions < DECISIONS)

inline changed() {
    if :: guard(APPROVAL_NAMES_VERSION) -> asked = none :: else fi
}

inline move(from, to) {
    assert(state == from);
    state = to;
    changed()
}

inline accept() {
    if
    :: state == queued -> move(queued, accepted)
    :: state == in_flight -> move(in_flight, accepted)
    :: state == unknown -> move(unknown, accepted)
    :: state == failed -> move(failed, accepted)
    :: state == closed -> move(closed, accepted)
    :: else
    fi;
    in_doubt = false; permit = none; declared = false
}

inline record(finding) {
    evidence = finding;
    changed();
    if :: state == queued && in_doubt -> permit = none; move(queued, unknown) :: else fi
}

inline claim() {
    count++; a = count; call[a] = claimed; doubtful = doubtful | 1 << a;
    risks = risks + (permit == risk); permit = none;
    if :: guard(FRESH_EVIDENCE) -> evidence = none :: else fi;
    if :: state == queued -> move(queued, in_flight) :: else fi
}

inline write_refusal() {
    doubtful = doubtful & ~(1 << a);
    if
    :: holds(a) || (state == in_flight && !guard(FENCE)) ->
        if
        :: in_doubt && guard(DOUBT_STICKS) && holds(a) -> move(in_flight, unknown)
        :: else -> if :: move(in_flight, queued) :: move(in_flight, failed) fi; in_doubt = false
        fi
    :: else ->
        if :: in_doubt && !doubtful && evidence != accepted -> record(not_accepted) :: else fi
    fi
}

/* A stall is any wait between two steps. A crash drops the attempt, and the worker starts anew. */
active [2] proctype worker() {
    byte a;
    bool saw_it;
end:
    do
    :: atomic { !a && claimable && guard(ATOMIC_CLAIM) -> claim() }
    :: atomic { !a && claimable && !guard(ATOMIC_CLAIM) && !saw_it -> saw_it = true }
    :: atomic { saw_it && count < ATTEMPTS -> saw_it = false; claim() }
    :: atomic { a && call[a] == claimed ->
        /* The lease may have run out before the sweep has noticed. */
        if
        :: holds(a) || !guard(DEADLINE) -> call[a] = checked
        :: call[a] = refused
        fi }
    :: atomic { a && call[a] == checked -> call[a] = sent }
    :: atomic { a && call[a] == acted -> accept(); a = 0 }
    :: atomic { a && call[a] == refused -> write_refusal(); a = 0 }
    :: atomic { a && call[a] != claimed && call[a] != checked ->    /* no answer in time */
        if :: holds(a) -> in_doubt = true; move(in_flight, unknown) :: else fi; a = 0 }
    :: atomic { a ->                                                /* a crash */
        if :: call[a] == checked -> call[a] = refused :: else fi; a = 0 }
    od
}

active proctype sweep() {
end:
    do
    :: atomic { state == in_flight && guard(SWEEP) ->
        if
        :: guard(LEASE_MEANS_UNKNOWN) -> in_doubt = true; move(in_flight, unknown)
        :: else -> move(in_flight, queued)
        fi }
    :: atomic { state == queued && in_doubt -> permit = none; move(queued, unknown) }
    :: atomic { state == queued && !in_doubt -> move(queued, closed) }
    od
}

inline serve(a) {
    if
    :: call[a] = refused
    :: call[a] = acted; effects = effects + !remembered; remembered = has_keys
    fi
}

active proctype provider() {
end:
    do
    :: atomic { call[1] == sent -> serve(1) }
    :: atomic { call[2] == sent -> serve(2) }
    :: atomic { call[3] == sent -> serve(3) }
    :: atomic { covered -> covered = false }
    /* Assumption 3: the key outlasts its cover, and any call that was claimed under it. */
    :: atomic { remembered && !covered && quiet && state != in_flight -> remembered = false }
    /* An event, or a look-up that finds it. */
    :: atomic { effects && (state != accepted || declared) -> accept() }
    od
}

/* What the operator records is true when it is recorded, but a search may miss. */
active proctype operator() {
end:
    do
    :: atomic { state == unknown && evidence == none -> record(nothing_found) }
    :: atomic { state == unknown && evidence != accepted && effects -> record(accepted) }
    :: atomic { state == unknown && evidence != not_accepted && !effects &&
                (quiet || !guard(SETTLE_TIME)) -> record(not_accepted) }
    :: atomic { state == unknown && evidence == accepted -> accept(); declared = true }
    :: atomic { declared && !reopened ->
        reopened = true; declared = false; in_doubt = true; evidence = none;
        move(accepted, unknown) }
    :: atomic { may_decide && evidence != accepted && covered ->
        decisions++; permit = replay; move(unknown, queued) }
    :: atomic { may_decide && evidence != accepted -> decisions++; asked = risk }
    :: atomic { may_decide && is_proof -> decisions++; asked = fail }
    :: atomic { state == unknown && evidence != none -> move(unknown, closed) }
    :: atomic { state == unknown && !guard(PERMIT_NEEDED) && decisions < DECISIONS ->
        decisions++; move(unknown, queued) }
    :: atomic { state == failed && decisions < DECISIONS -> decisions++; move(failed, queued) }
    :: atomic { state == queued && !in_doubt && was_cleared && !stopped ->
        stopped = true; move(queued, failed) }
    :: atomic { state == failed && was_cleared && !withdrew ->
        withdrew = true; was_cleared = false; in_doubt = true; evidence = none;
        doubtful = (1 << count + 1) - 2; move(failed, unknown) }
    :: atomic { state == failed -> move(failed, closed) }
    :: atomic { state == closed && in_doubt && !withdrew ->
        withdrew = true; evidence = none; move(closed, unknown) }
    od
}

active proctype approver() {
end:
    do
    :: atomic { asked == risk && state == unknown ->
        asked = none; permit = risk; move(unknown, queued) }
    :: atomic { asked == fail && state == unknown ->
        asked = none; in_doubt = false; doubtful = 0; was_cleared = true; move(unknown, failed) }
    :: atomic { asked != none -> asked = none }
    od
}

active proctype properties() {
end:
    if
    :: atomic { effects > 1 + risks -> assert(effects <= 1 + risks) }
    :: atomic { state == failed && effects -> assert(state != failed || !effects) }
    :: atomic { timeout -> assert(state == accepted || state == failed || state == closed) }
    fi
}
