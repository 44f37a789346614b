/* One intent that its callers perform: two callers, their claims, heartbeats and reports.

   Any reply may be lost, so a claim may be sent again. A caller may die at any step. It acts only
   while it believes in its lease, which ends on its own clock no later than in the ledger.
   -DWITHOUT=NAME removes a guard. */

#define ONE_WINNER 1
#define REPEAT_NEEDS_ITS_LEASE 2
#define HEARTBEAT_NEEDS_ITS_LEASE 3
#define SILENCE_MEANS_UNKNOWN 4
#define REPORT_IS_FENCED 5
#define REFUSAL_KEEPS_DOUBT 6
#define FOUND_ONLY_ACCEPTS 7
#ifndef WITHOUT
#define WITHOUT 0
#endif
#define guard(name) (WITHOUT != name)

#define ATTEMPTS 4
#define DECISIONS 3

mtype = { queued, in_flight, accepted, failed, unknown, closed };
mtype = { idle, may_act, stalled, acted, refused };

mtype state = queued;
byte count, decisions, effects, risks;
bool in_doubt, is_live;
/* For each caller: the attempt that its claim opened, and how far it has got. */
byte own[2];
mtype step[2] = idle;

#define holds (state == in_flight && own[_pid] == count)
#define has_lease (holds && is_live)

inline forget() {
    own[_pid] = 0; step[_pid] = idle
}

active [2] proctype caller() {
end:
    do
    /* The claim commits. Its reply comes in a step of its own, or never. */
    :: atomic { !own[_pid] && state == queued && count < ATTEMPTS ->
        count++; own[_pid] = count; is_live = true; state = in_flight }
    :: atomic { !own[_pid] && state == in_flight && is_live && !guard(ONE_WINNER) ->
        own[_pid] = count }
    :: atomic { own[_pid] && step[_pid] == idle && (has_lease || !guard(REPEAT_NEEDS_ITS_LEASE)) ->
        step[_pid] = may_act }
    /* A caller that has stalled past its lease asks before it goes on. */
    :: atomic { step[_pid] == stalled && (has_lease || !guard(HEARTBEAT_NEEDS_ITS_LEASE)) ->
        step[_pid] = may_act }
    :: atomic { step[_pid] == may_act -> effects++; step[_pid] = acted }
    :: atomic { step[_pid] == may_act -> step[_pid] = refused }
    :: atomic { step[_pid] == acted -> state = accepted; in_doubt = false; forget() }
    :: atomic { step[_pid] == refused ->
        if
        :: holds || (state == in_flight && !guard(REPORT_IS_FENCED)) ->
            if
            :: in_doubt && guard(REFUSAL_KEEPS_DOUBT) -> state = unknown
            :: else -> in_doubt = false; if :: state = queued :: state = failed fi
            fi
        :: else
        fi;
        forget() }
    /* It reports that it does not know, or it dies. */
    :: atomic { holds && step[_pid] != idle -> state = unknown; in_doubt = true; forget() }
    :: atomic { own[_pid] -> forget() }
    /* Its own records show the effect. An empty look-up says nothing. */
    :: atomic { state == unknown && effects -> state = accepted; in_doubt = false }
    :: atomic { state == unknown && !guard(FOUND_ONLY_ACCEPTS) -> state = failed; in_doubt = false }
    od
}

inline stall(c) {
    if :: step[c] == may_act -> step[c] = stalled :: else fi
}

active proctype clock_and_sweep() {
end:
    do
    :: atomic { is_live -> is_live = false; stall(0); stall(1) }
    :: atomic { state == in_flight && !is_live ->
        if
        :: guard(SILENCE_MEANS_UNKNOWN) -> state = unknown; in_doubt = true
        :: else -> state = queued
        fi }
    od
}

active proctype people() {
end:
    do
    :: atomic { state == unknown && decisions < DECISIONS -> decisions++; risks++; state = queued }
    :: atomic { state == unknown && !effects && !is_live -> state = failed; in_doubt = false }
    :: atomic { state == failed && decisions < DECISIONS -> decisions++; state = queued }
    :: atomic { state == unknown || state == queued -> state = closed }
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
