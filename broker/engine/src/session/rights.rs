//! What a user may do.

use crate::api::Access;
use crate::pattern::Pattern;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Right {
    Configure,
    Write,
    Read,
}

enum Names {
    None,
    All,
    /// With the name that it last allowed, since a publisher asks for the same again and again.
    Matching(Pattern, Option<String>),
}

pub struct Rights {
    names: [Names; 3],
    pub administrator: bool,
    pub impersonator: bool,
}

impl Rights {
    pub fn new(access: &Access) -> Self {
        let names = [&access.configure, &access.write, &access.read].map(|pattern| match pattern.as_str() {
            "" => Names::None,
            ".*" => Names::All,
            pattern => Pattern::new(pattern).map_or(Names::None, |regex| Names::Matching(regex, None)),
        });
        Self { names, administrator: access.administrator, impersonator: access.impersonator }
    }

    #[inline]
    pub fn allow(&mut self, right: Right, name: &str) -> bool {
        match &mut self.names[right as usize] {
            Names::None => false,
            Names::All => true,
            Names::Matching(_, Some(last)) if last == name => true,
            Names::Matching(regex, last) => regex.matches(name) && !last.insert(name.into()).is_empty(),
        }
    }
}
