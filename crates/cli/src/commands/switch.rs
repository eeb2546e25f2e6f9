//! `underpass off` and `on`: the switch for everything at once.

use underpass_daemon::switch;

use crate::exit::Exit;

pub fn off() -> Exit {
    let done = "Every process runs natively, until `underpass on`.";
    Exit::after_doing(switch::off().map(|()| done))
}

pub fn on() -> Exit {
    Exit::after_doing(switch::on().map(|()| "Acceleration is allowed."))
}
