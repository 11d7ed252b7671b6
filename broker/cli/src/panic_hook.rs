//! Which panics are printed.

use std::panic;

/// redb panics on a damaged page. The store reports that as an error, so it is not printed as a crash too.
pub fn install() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !sluice_store::is_catching_corruption() {
            print(panic);
        }
    }));
}
