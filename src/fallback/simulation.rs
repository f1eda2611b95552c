//! The judge against simulated sources, over a fake clock.

use std::time::Duration;

use super::{
    Policy, PreferPrimary,
    judge::Judge,
    signals::{Action, Input, Sighting, Standing, Time, Verdict},
};
use crate::{
    model::BlockRef,
    source::{Failure, Outlook, Reason},
};

const STEP: Duration = Duration::from_millis(10);
const START_HEAD: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    Down,
    Hang,
    /// Answers head polls, and no stream.
    Mute,
    Frozen(u64),
    Behind(u64),
    Throttled,
    /// A rate limit lets its stream have the new blocks once in so many milliseconds, and leaves
    /// nothing for polls.
    Rationed(u64),
}

struct World {
    judge: Judge,
    now: Time,
    block_time_ms: u64,
    faults: Vec<Fault>,
    position: u64,
    reading: Option<usize>,
    /// Polls that are under way, and when they end.
    polls: Vec<(usize, Time)>,
    /// How long the store takes for a batch, and until when it is busy.
    commit: Duration,
    busy_until: Option<Time>,
    last_progress: Time,
    longest_pause: Duration,
    verdict: Option<Verdict>,
}

impl World {
    fn new(policy: Policy, sources: usize, position: u64) -> Self {
        Self {
            judge: Judge::new(policy, sources, 0, Some(position)),
            now: Time::ZERO,
            block_time_ms: 500,
            faults: vec![Fault::None; sources],
            position,
            reading: None,
            polls: vec![],
            commit: Duration::ZERO,
            busy_until: None,
            last_progress: Time::ZERO,
            longest_pause: Duration::ZERO,
            verdict: None,
        }
    }

    fn at_tip(policy: Policy) -> Self {
        let mut world = Self::new(policy, 2, START_HEAD);
        world.run(20);
        world
    }

    fn at_fast_tip() -> Self {
        let mut world = Self { block_time_ms: 200, ..Self::new(Policy::default(), 2, START_HEAD) };
        world.run(20);
        world
    }

    fn chain_head(&self) -> u64 {
        START_HEAD + self.now.as_millis() as u64 / self.block_time_ms
    }

    fn answer(&self, source: usize) -> Result<u64, Failure> {
        match self.faults[source] {
            Fault::None | Fault::Mute => Ok(self.chain_head()),
            Fault::Frozen(head) => Ok(head),
            Fault::Behind(blocks) => Ok(self.chain_head() - blocks),
            Fault::Rationed(_) => Err(Failure::throttled()),
            Fault::Down => Err(Failure::new(Reason::Connection, "refused")),
            Fault::Hang => Err(Failure::timeout(STEP)),
            Fault::Throttled => Err(Failure::new(Reason::Http, "429")
                .with_outlook(Outlook::Wait { pause: Duration::from_secs(1), throttled: true })),
        }
    }

    fn tell(&mut self, input: Input) {
        for (watched, fault) in self.judge.sources.iter_mut().zip(&self.faults) {
            watched.is_throttled = matches!(fault, Fault::Rationed(_));
        }
        for action in self.judge.step(self.now, input) {
            match action {
                Action::Open(source) | Action::Rewind(source, _) => {
                    assert!(self.busy_until.is_none(), "a switch in the middle of a batch");
                    self.reading = Some(source);
                }
                Action::Close => self.reading = None,
                Action::Poll { source, .. } => {
                    self.polls.push((
                        source,
                        self.now
                            + if self.faults[source] == Fault::Hang { 50 * STEP } else { STEP },
                    ));
                }
                Action::Probe { source, .. } => {
                    let mute = self.faults[source] == Fault::Mute;
                    self.tell(Input::Probed(
                        source,
                        if mute {
                            Err(Failure::timeout(STEP))
                        } else {
                            self.answer(source).map(drop)
                        },
                    ));
                }
                Action::GiveUp(verdict) => self.verdict = Some(verdict),
                Action::Report(_) => {}
            }
        }
    }

    /// Returns the longest time without a new block.
    fn run(&mut self, seconds: u64) -> Duration {
        (self.longest_pause, self.last_progress) = (Duration::ZERO, self.now);
        let end = self.now + Duration::from_secs(seconds);
        self.tell(Input::Tick);
        while self.now < end && self.verdict.is_none() {
            let wake_at = self.judge.wake_at();
            self.now += STEP;
            self.longest_pause = self.longest_pause.max(self.now - self.last_progress);
            if self.now >= wake_at {
                self.tell(Input::Tick);
            }
            let now = self.now;
            for (source, _) in
                self.polls.extract_if(.., |(_, ends)| *ends <= now).collect::<Vec<_>>()
            {
                let seen = |head| Sighting {
                    head: Some(BlockRef { number: head, hash: String::new() }),
                    verified: true,
                    standing: Standing::Compatible,
                };
                self.tell(Input::Polled(source, self.answer(source).map(seen)));
            }
            if self.busy_until.take_if(|until| *until <= now).is_some() {
                self.tell(Input::Waiting);
            }
            let Some(source) = self.reading.filter(|_| self.busy_until.is_none()) else { continue };
            let answer = match self.faults[source] {
                Fault::Rationed(gap) if (now.as_millis() as u64).is_multiple_of(gap) => {
                    Ok(self.chain_head())
                }
                Fault::Rationed(_) => continue,
                _ => self.answer(source),
            };
            match (self.faults[source], answer) {
                (Fault::Hang | Fault::Mute, _) => {}
                (_, Err(failure)) => {
                    self.reading = None;
                    self.tell(Input::StreamFailed(failure));
                }
                (_, Ok(head)) if head > self.position => {
                    (self.position, self.last_progress) = (head.min(self.position + 100), now);
                    self.busy_until = Some(now + self.commit);
                    self.tell(Input::Delivered { position: Some(self.position), head: Some(head) });
                }
                _ => {}
            }
        }
        self.longest_pause
    }
}

fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

#[test]
fn each_fault_of_the_primary_costs_one_short_pause() {
    for (fault, limit) in [
        (Fault::Down, 1.0),
        (Fault::Throttled, 1.0),
        (Fault::Hang, 8.0),
        (Fault::Mute, 12.0),
        (Fault::Frozen(START_HEAD + 40), 12.0),
    ] {
        let mut world = World::at_tip(Policy::default());
        world.faults[0] = fault;
        assert!(world.run(15) <= seconds(limit), "{fault:?}");
        assert!(world.run(600) <= seconds(0.6), "{fault:?} cost time again");
        assert_eq!((world.judge.active, world.judge.switches), (1, 1), "{fault:?}");
        world.faults[0] = Fault::None;
        world.run(60);
        assert_eq!((world.judge.active, world.judge.switches), (0, 2), "{fault:?}");
    }
}

#[test]
fn a_slow_store_is_not_the_sources_fault() {
    for start in [0, START_HEAD] {
        let mut world = World::new(Policy::default(), 2, start);
        world.commit = seconds(23.0);
        world.run(1200);
        assert_eq!(world.judge.switches, 0);
    }
}

#[test]
fn a_backfill_waits_out_throttling_and_leaves_a_hang() {
    let mut world = World::new(Policy::default(), 2, 0);
    world.run(5);
    world.faults[0] = Fault::Throttled;
    world.run(100);
    assert_eq!(world.judge.switches, 0);
    world.faults[0] = Fault::None;
    world.run(5);
    world.faults[0] = Fault::Hang;
    assert!(world.run(40) <= seconds(22.0));
}

#[test]
fn a_throttled_primary_is_kept_on_a_fast_chain_until_it_is_far_behind() {
    let mut world = World::at_fast_tip();
    // Twice `maxLagBlocks` at a time.
    world.faults[0] = Fault::Rationed(4000);
    world.run(300);
    assert_eq!(world.judge.switches, 0);
    world.faults[0] = Fault::Rationed(60_000);
    assert!(world.run(300) <= seconds(15.0));
    assert_eq!((world.judge.active, world.judge.switches), (1, 1));
}

#[test]
fn it_goes_back_to_a_primary_that_trails_by_a_few_blocks_and_not_by_many() {
    for (blocks, active, switches) in [(3, 0, 2), (60, 1, 1)] {
        let mut world = World::at_fast_tip();
        world.faults[0] = Fault::Down;
        world.run(5);
        world.faults[0] = Fault::Behind(blocks);
        assert!(world.run(300) <= seconds(1.0), "{blocks}");
        assert_eq!((world.judge.active, world.judge.switches), (active, switches), "{blocks}");
    }
}

#[test]
fn an_archive_serves_history_and_is_left_once() {
    let mut world = World::new(Policy::default(), 2, START_HEAD - 50_000);
    world.faults[0] = Fault::Behind(300);
    world.run(3);
    assert_eq!(world.judge.switches, 0);
    world.run(600);
    assert_eq!((world.judge.switches, world.position), (1, world.chain_head()));
}

#[test]
fn on_failure_only_stays_put() {
    let mut world =
        World::at_tip(Policy { prefer_primary: PreferPrimary::OnFailureOnly, ..Policy::default() });
    world.faults[0] = Fault::Down;
    world.run(5);
    world.faults[0] = Fault::None;
    world.run(300);
    assert_eq!(world.judge.active, 1);
}

#[test]
fn a_stalled_chain_is_reported_and_no_ones_fault() {
    let mut world = World::at_tip(Policy::default());
    world.faults = vec![Fault::Frozen(world.chain_head()); 2];
    world.run(200);
    assert!(world.judge.stalled);
    world.faults = vec![Fault::None; 2];
    world.run(10);
    assert_eq!((world.judge.stalled, world.judge.switches), (false, 0));
}

#[test]
fn with_all_down_it_waits_or_gives_up() {
    for limit in [None, Some(60_000)] {
        let mut world = World::at_tip(Policy { all_down_timeout_ms: limit, ..Policy::default() });
        world.faults = vec![Fault::Down, Fault::Hang];
        world.run(100);
        assert_eq!(world.verdict, limit.map(|_| Verdict::DownTooLong));
        world.faults[0] = Fault::None;
        assert!(limit.is_some() || world.run(10) <= seconds(2.5));
    }
}

#[test]
fn while_any_source_works_blocks_keep_coming() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World::new(Policy::default(), 3, START_HEAD);
        for round in 0..12 {
            let faults = [
                Fault::None,
                Fault::Down,
                Fault::Hang,
                Fault::Mute,
                Fault::Throttled,
                Fault::Frozen(world.position),
                Fault::Behind(50),
            ];
            world.faults = (0..3).map(|_| faults[random.usize(..faults.len())]).collect();
            world.run(random.u64(1..20));
            if random.bool() {
                world.faults[random.usize(..3)] = Fault::None;
                world.run(60);
                assert!(
                    world.run(20) <= seconds(1.0),
                    "seed {seed}, round {round}: {:?}\n{:#?}",
                    world.faults,
                    world.judge
                );
                assert!(
                    world.position + 2 >= world.chain_head(),
                    "seed {seed}, round {round}: {:?}",
                    world.faults
                );
            }
        }
    }
}
