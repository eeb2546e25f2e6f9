//! Measures paths by single-stepping from the end of one call to the start of the next.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use iced_x86::Mnemonic;
use libc::user_regs_struct;
use procfs::process::{MMPermissions, MMapPath, Process};
use underpass_abi::MAX_INSTRUCTION_SIZE;
use underpass_tracer::{Next, Observer, Stop, Thread};
use underpass_translate::{Kind, Step};

use crate::census::SiteKey;
use crate::measurements::{End, Path, unchained};

/// Several times the longest path that pays on any known machine.
const MAX_STEPS: u32 = 10_000;
/// A repeated string instruction stops after each element. This many cost about one instruction.
const ELEMENTS_PER_INSTRUCTION: u32 = 16;
/// Results that mean that a signal is on its way: `EINTR` and the kernel's restart codes.
const INTERRUPTED: [i64; 5] = [-4, -512, -513, -514, -516];

struct Walk {
    site: SiteKey,
    began: Instant,
    last_ip: u64,
    instructions: u32,
    generated: u32,
    elements: u32,
}

/// What a process can run, as it was before its thread was stopped.
struct Code {
    memory: File,
    from_files: Vec<Range<u64>>,
}

pub struct Stepper<'a> {
    /// How many more paths each site needs in this round.
    wanted: BTreeMap<SiteKey, usize>,
    paths: &'a mut BTreeMap<SiteKey, Vec<Path>>,
    /// The longest that one path holds its thread up.
    max_walk: Duration,
    code: BTreeMap<Thread, Code>,
    walks: BTreeMap<Thread, Walk>,
}

impl Code {
    fn open(thread: Thread) -> Option<Self> {
        let maps = Process::new(thread.tid.as_raw()).ok()?.maps().ok()?;
        let from_files = maps.into_iter().filter(|map| {
            let is_file = matches!(map.pathname, MMapPath::Path(_) | MMapPath::Vdso);
            is_file
                && !map
                    .perms
                    .intersects(MMPermissions::WRITE | MMPermissions::SHARED)
        });
        Some(Self {
            from_files: from_files.map(|map| map.address.0..map.address.1).collect(),
            memory: File::open(format!("/proc/{}/mem", thread.tid)).ok()?,
        })
    }

    /// How the path ends at the instruction that is about to run, if it does.
    fn end_at(&self, regs: &user_regs_struct) -> Option<End> {
        let mut bytes = [0; MAX_INSTRUCTION_SIZE];
        let len = self.memory.read_at(&mut bytes, regs.rip).unwrap_or(0);
        let step = Step::decode(&bytes[..len], regs.rip);
        let mnemonic = step.instruction.mnemonic();
        // Stepping these would let the trap flag escape into the program.
        let shows_flags = matches!(mnemonic, Mnemonic::Pushf | Mnemonic::Pushfq);
        if step.kind == Kind::Unsupported || shows_flags {
            return Some(End::Obstacle(step.obstacle()));
        }
        (step.kind == Kind::SystemCall).then(|| unchained(regs.rax as u32).unwrap_or(End::Call))
    }
}

impl<'a> Stepper<'a> {
    pub fn new(
        threads: &[Thread],
        wanted: BTreeMap<SiteKey, usize>,
        paths: &'a mut BTreeMap<SiteKey, Vec<Path>>,
        max_walk: Duration,
    ) -> Self {
        let code = threads.iter().filter_map(|&it| Some((it, Code::open(it)?)));
        Self {
            wanted,
            paths,
            max_walk,
            code: code.collect(),
            walks: BTreeMap::new(),
        }
    }

    fn begin(&mut self, thread: Thread, regs: &user_regs_struct) -> Next {
        let site = SiteKey::at(regs);
        // Two threads that were stepped side by side would each get half as far in their time.
        let is_free = self.walks.is_empty() && !INTERRUPTED.contains(&(regs.rax as i64));
        if !is_free || !self.wanted.contains_key(&site) {
            return self.carry_on();
        }
        let walk = Walk {
            site,
            began: Instant::now(),
            last_ip: 0,
            instructions: 0,
            generated: 0,
            elements: 0,
        };
        if let Some(end) = unchained(site.call) {
            return self.record(&walk, end);
        }
        self.advance(thread, walk, regs)
    }

    fn advance(&mut self, thread: Thread, mut walk: Walk, regs: &user_regs_struct) -> Next {
        let Some(code) = self.code.get(&thread) else {
            return Next::Leave;
        };
        if walk.last_ip == regs.rip {
            walk.elements += 1;
        } else if let Some(end) = code.end_at(regs) {
            return self.record(&walk, end);
        } else {
            walk.instructions += 1;
            walk.generated += u32::from(!code.from_files.iter().any(|it| it.contains(&regs.rip)));
        }
        if walk.instructions + walk.elements >= MAX_STEPS || walk.began.elapsed() > self.max_walk {
            return self.record(&walk, End::Unfinished);
        }
        walk.last_ip = regs.rip;
        self.walks.insert(thread, walk);
        Next::Step
    }

    fn record(&mut self, walk: &Walk, end: End) -> Next {
        match self.wanted.get_mut(&walk.site) {
            // One long path a round is costly enough.
            Some(left) if *left > 1 && end != End::Unfinished => *left -= 1,
            _ => drop(self.wanted.remove(&walk.site)),
        }
        let instructions = walk.instructions + walk.elements / ELEMENTS_PER_INSTRUCTION;
        self.paths.entry(walk.site).or_default().push(Path {
            instructions,
            generated: walk.generated,
            end,
        });
        self.carry_on()
    }

    fn carry_on(&self) -> Next {
        if self.wanted.is_empty() {
            Next::Leave
        } else {
            Next::Call
        }
    }
}

impl Observer for Stepper<'_> {
    fn stopped(&mut self, thread: Thread, stop: Stop) -> Next {
        // A walk that a signal broke off is dropped here.
        match (stop, self.walks.remove(&thread)) {
            (Stop::First, _) => self.carry_on(),
            (Stop::Exit(regs), _) => self.begin(thread, regs),
            (Stop::Step(regs), Some(walk)) => self.advance(thread, walk, regs),
            (Stop::Entry(_) | Stop::Step(_), _) => Next::Call,
        }
    }

    fn leaving(&mut self, thread: Thread) {
        self.walks.remove(&thread);
    }
}
