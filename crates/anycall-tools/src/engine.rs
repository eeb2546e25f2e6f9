//! Runs a tool's program, in the kernel or natively.

use std::ffi::c_int;

use nix::errno::Errno;
use underpass_anycall::{Object, Program};

use crate::bindings::{walk, walk_arguments};
use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// In the kernel where that is possible.
    Automatic,
    Require,
    Plain,
}

pub struct Tool {
    pub name: &'static str,
    pub object: &'static Object,
    native: unsafe extern "C" fn(*mut walk_arguments) -> c_int,
}

unsafe extern "C" {
    fn anycall_du(arguments: *mut walk_arguments) -> c_int;
    fn anycall_find(arguments: *mut walk_arguments) -> c_int;
    fn anycall_magic(arguments: *mut walk_arguments) -> c_int;
}

static DU_OBJECT: Object = Object::embedded(include_bytes!(concat!(env!("OUT_DIR"), "/du.bpf.o")));
static FIND_OBJECT: Object =
    Object::embedded(include_bytes!(concat!(env!("OUT_DIR"), "/find.bpf.o")));
static MAGIC_OBJECT: Object =
    Object::embedded(include_bytes!(concat!(env!("OUT_DIR"), "/magic.bpf.o")));

pub const DU: Tool = Tool {
    name: "anycall-du",
    object: &DU_OBJECT,
    native: anycall_du,
};

pub const FIND: Tool = Tool {
    name: "anycall-find",
    object: &FIND_OBJECT,
    native: anycall_find,
};

pub const MAGIC: Tool = Tool {
    name: "anycall-magic",
    object: &MAGIC_OBJECT,
    native: anycall_magic,
};

pub struct Engine {
    tool: Tool,
    mode: Mode,
    program: Option<Program>,
}

impl Engine {
    pub fn new(tool: Tool, mode: Mode) -> Result<Self, Error> {
        let open = || Program::open_or_load(tool.name, tool.object);
        let program = match mode {
            Mode::Plain => None,
            Mode::Automatic => open().ok(),
            Mode::Require => Some(open().map_err(|error| match error {
                underpass_anycall::Error::NoPrivilege => Error::NotPublished(tool.name),
                error => error.into(),
            })?),
        };
        Ok(Self {
            tool,
            mode,
            program,
        })
    }

    /// All the state is in `walk`, so the native build can take over at any point.
    pub fn run(&mut self, walk: &mut walk) -> Result<(), Error> {
        let mut arguments = walk_arguments { walk };
        if let Some(program) = &self.program {
            // SAFETY: it is our build, and touches only the walk and the descriptors in it.
            let error = match unsafe { program.run(&mut arguments) } {
                Ok(0) => return Ok(()),
                Ok(errno) => Error::Map(Errno::from_raw(errno)),
                Err(error) => error.into(),
            };
            if self.mode == Mode::Require {
                return Err(error);
            }
            self.program = None;
        }
        // SAFETY: as above.
        unsafe { (self.tool.native)(&mut arguments) };
        Ok(())
    }
}
