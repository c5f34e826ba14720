"""mbarriers, whose bytes are part of each record, and named barriers."""

from .case import FIRST_ONLY, generator, plain_case, wait


def random_sequence(number):
    """One thread's valid steps. After each it saves two tests, and the phase and
    pending count of the latest state that an arrival returned.
    """
    name = f"mbarrier sequence {number}"
    random = generator(name)
    arrivals = expected = pending = [1, 2, 5, 9, 1000, 2**20 - 1][number % 6]
    owed = 0
    body = FIRST_ONLY + "mov.b64 l1, 0;"
    for step in range(6 + number):
        count = random.randint(1, pending + 1) if pending else 0
        size = random.randint(1, 2 ** random.randint(1, 16))
        # Each is the instruction, its arrivals, the arrivals it drops, and what it adds to `owed`.
        steps = [(f"expect_tx.relaxed.cta.shared.b64 [bar], {size}", 0, 0, size)]
        if owed:
            steps += [(f"complete_tx.shared.b64 [bar], {owed}", 0, 0, -owed)] * 3
        for arrive in ("arrive", "arrive_drop") if pending else ():
            forms = [
                (f"{arrive}.shared.b64 l1, [bar]", 1, 0),
                (f"{arrive}.release.cta.shared::cta.b64 l1, [bar], {count}", count, 0),
                (f"{arrive}.relaxed.cluster.shared.b64 l1, [bar], {pending}", pending, 0),
                (f"{arrive}.expect_tx.shared.b64 l1, [bar], {size}", 1, size),
            ]
            if count < pending:
                forms.append((f"{arrive}.noComplete.shared.b64 l1, [bar], {count}", count, 0))
            for text, arrived, added in forms:
                dropped = arrived if arrive == "arrive_drop" else 0
                if dropped < expected:
                    steps.append((text, arrived, dropped, added))
        text, arrived, dropped, added = steps[random.randint(len(steps))]
        pending, expected, owed = pending - arrived, expected - dropped, owed + added
        if pending == 0 and owed == 0:
            pending = expected
        at = f"tile+{32 * step}"
        body += f"""mbarrier.{text}; shr.u64 l2, l1, 43; st.shared.b64 [{at}], l2;
          mbarrier.test_wait.shared.b64 p, [bar], l1; selp.u32 r1, 1, 0, p;
          mbarrier.try_wait.parity.shared.b64 p, [bar], {step % 2}, 10; selp.u32 r2, 1, 0, p;
          st.shared.v2.b32 [{at}+16], {{r1, r2}};"""
        if "noComplete" in text:
            body += f"mbarrier.pending_count.b64 r1, l1; st.shared.b32 [{at}+24], r1;"
    return plain_case(name, body, 1024, arrivals=arrivals)


def single_steps():
    for name, steps in {
        "early completion": "complete_tx.shared.b64 [bar], 48; mbarrier.arrive.shared.b64 _, [bar]",
        "the last arrival dropped": "arrive_drop.shared.b64 _, [bar], 2",
        "all dropped in the second phase": "arrive.shared.b64 _, [bar], 2; "
        "mbarrier.test_wait.parity.shared.b64 p, [bar], 0; "
        "mbarrier.arrive_drop.shared.b64 _, [bar], 2",
        "the most transactions": "expect_tx.shared.b64 [bar], 0xfffff",
        "the most early completions": "complete_tx.shared.b64 [bar], 0xfffff",
        "made again": "inval.shared.b64 [bar]; mbarrier.init.shared.b64 [bar], 77",
    }.items():
        yield plain_case(f"mbarrier: {name}", f"{FIRST_ONLY} mbarrier.{steps};", 64, arrivals=2)
    arrive = "mbarrier.arrive.shared.b64 _, [bar]"
    wipe = "mbarrier.inval.shared.b64 [bar]; st.shared.b64 [bar], 0;"
    for name, steps, fault in (
        ("too many arrivals", f"{arrive}, 3;", "3 arrivals at an mbarrier whose phase awaits 2"),
        ("zeroed", f"{wipe} {arrive};", "not initialised"),
    ):
        yield plain_case(f"mbarrier: {name}", FIRST_ONLY + steps, 64, arrivals=2, fault=fault)


def between_threads():
    body = f"""mad.lo.u32 r1, t, 4, tile; xor.b32 r2, t, 77; mad.lo.u32 r2, r2, 4, tile;
      mov.u32 r3, 0;
      round: ld.shared.u32 r4, [r2]; mbarrier.arrive.shared.b64 l1, [bar];
      {wait("l1", test="try_wait")} mad.lo.u32 r4, r4, 3, t; st.shared.u32 [r1], r4;
      mbarrier.arrive.shared.b64 _, [bar]; {wait(1)}
      add.u32 r3, r3, 1; setp.lt.u32 p, r3, 5; @p bra round;"""
    yield plain_case("mbarrier: rounds of four warps", body, threads=128, arrivals=128)
    body = f"""{FIRST_ONLY} xor.b32 r, rank, 1; mapa.shared::cluster.u32 r1, tile, r;
      mapa.shared::cluster.u32 r2, bar, r; st.shared::cluster.u32 [r1], rank;
      mbarrier.expect_tx.relaxed.cluster.shared::cluster.b64 [r2], 8;
      mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [r2], 4;
      mbarrier.arrive_drop.release.cluster.shared::cluster.b64 _, [r2], 2;
      mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [r2], 12;
      {wait()} ld.shared.u32 r, [tile]; st.shared.u32 [tile+4], r;"""
    yield plain_case("cluster: remote arrivals", body, 64, blocks=2, arrivals=3)


def exited_warps():
    """Warp 0 waits at a counted barrier and warp 1 exits. Warp 2 notes whether that lets warp 0 go,
    and otherwise arrives in its place. If even that fails it traps, so nothing can hang.
    """

    def poll(label):
        return f"""mov.u32 r5, 0; {label}: ld.volatile.shared.u32 r4, [tile]; add.u32 r5, r5, 1;
          setp.eq.u32 p1, r4, 1; setp.gt.or.u32 p, r5, 5000, p1; @!p bra {label};"""

    for count, own_arrival in ((64, ""), (96, "bar.arrive 1, 96;")):
        for when, delay in (("early", ""), ("late", poll("linger"))):
            body = f"""@first st.shared.u32 [tile], 0; bar.sync 0; shr.u32 r, t, 5;
              setp.eq.u32 p, r, 2; @p bra watch; setp.eq.u32 p, r, 0; @p bra waiter; {delay} exit;
              waiter: bar.sync 1, {count}; st.volatile.shared.u32 [tile], 1; exit;
              watch: {own_arrival} {poll("first_look")} {poll("second_look")}
              st.global.u32 [far], r4; @p1 exit;
              bar.arrive 1, {count}; {poll("last_look")} @!p1 trap; exit;"""
            name = f"bar.sync of {count} when one of three warps exits {when}"
            yield plain_case(name, body, 64, threads=96)

    # Here no warp is left to help, so a second block watches, and traps rather than wait for ever.
    watch = poll("look").replace("shared.u32 r4, [tile]", "global.u32 r4, [far]")
    for barrier, waiters, fault in (
        ("1, 64", 64, ""),
        ("1", 64, ""),
        ("1, 64", 32, "trap"),
        ("1, 96", 64, "trap"),
        ("0, 96", 64, "trap"),
        ("1, 128", 96, "trap"),
    ):
        body = f"""@first st.global.u32 [far], 0; barrier.cluster.arrive; barrier.cluster.wait;
          setp.eq.u32 p, rank, 1; @p bra watch; setp.ge.u32 p, t, {waiters}; @p exit;
          bar.sync {barrier}; st.volatile.global.u32 [far], 1; exit;
          watch: @!first exit; {watch} @!p1 trap; exit;"""
        name = f"cluster: bar.sync {barrier} by the {waiters} threads that are left of 96"
        yield plain_case(name, body, 64, threads=96, blocks=2, fault=fault)


def cases():
    return [*map(random_sequence, range(18)), *single_steps(), *between_threads(), *exited_warps()]
