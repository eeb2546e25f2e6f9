//! What a session's processes share.

use std::cell::{Cell, RefCell};
use std::rc::Weak;

use rustc_hash::FxHashMap;
use underpass_abi::Device;
use underpass_model::Costs;

use crate::places::Places;
use crate::policy::Policy;
use crate::warm::SharedStore;

pub struct Context {
    pub device: Device,
    pub policy: Policy,
    /// Reports use these under every policy.
    pub costs: Costs,
    pub listings: bool,
    /// Somebody wants to hear of each site that is withdrawn, which takes a look at its symbols.
    pub names_withdrawn: bool,
    pub store: SharedStore,
    /// By a fragment's id, the module's image of it.
    pub images: RefCell<FxHashMap<u32, Weak<u64>>>,
    pub places: RefCell<Places>,
    pub has_scouted: Cell<bool>,
}
