//! The file that `underpass off` leaves, so that the switch outlasts the module and the boot.

use std::path::Path;

pub const OFF_PATH: &str = "/var/lib/underpass/off";

pub fn is_marked_off() -> bool {
    Path::new(OFF_PATH).exists()
}
