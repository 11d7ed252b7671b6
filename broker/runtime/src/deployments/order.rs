//! Where deployed interceptors stand among those of the config.

use super::versions::Deployment;
use crate::Error;

/// Among a vhost's interceptors. Those that clients switch on always run after all others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    First,
    Last,
    Before(String),
    After(String),
}

/// An interceptor, by its index in its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Configured(usize),
    Deployed(usize),
}

impl Link {
    pub(crate) fn name<'a>(self, configured: &[&'a str], deployed: &'a [Deployment]) -> &'a str {
        match self {
            Self::Configured(index) => configured[index],
            Self::Deployed(index) => &deployed[index].name,
        }
    }
}

/// The chain order. The config keeps its own order, and its names.
pub(crate) fn arrange(configured: &[&str], deployed: &[Deployment]) -> Vec<Link> {
    let next_configured = |deployment: &Deployment| {
        let precedes = |name: &&str| deployment.precedes.iter().any(|later| later == name);
        configured.iter().position(precedes).unwrap_or(configured.len())
    };
    let running = deployed.iter().enumerate().filter(|(_, it)| !configured.contains(&it.name.as_str()));
    let mut chain: Vec<_> = running.map(|(index, it)| (next_configured(it), Link::Deployed(index))).collect();
    chain.extend((0..configured.len()).map(|index| (index, Link::Configured(index))));
    chain.sort_by_key(|(place, _)| *place);
    chain.into_iter().map(|(_, link)| link).collect()
}

/// Moves one of the deployed interceptors, and leaves all others in their order.
pub(crate) fn place(
    configured: &[&str],
    deployed: &mut [Deployment],
    name: &str,
    position: &Position,
) -> Result<(), Error> {
    let names = arrange(configured, deployed).into_iter().map(|link| link.name(configured, deployed).to_owned());
    let mut chain: Vec<_> = names.filter(|other| other != name).collect();
    let index_of = |other: &String| {
        let unknown = || Error::invalid(format!("there is no other interceptor {other:?}; the others are {chain:?}"));
        chain.iter().position(|known| known == other).ok_or_else(unknown)
    };
    let index = match position {
        Position::First => 0,
        Position::Last => chain.len(),
        Position::Before(other) => index_of(other)?,
        Position::After(other) => index_of(other)? + 1,
    };
    chain.insert(index, name.into());
    deployed.sort_by_key(|deployment| chain.iter().position(|known| *known == deployment.name));
    for deployment in deployed {
        let later = chain.iter().skip_while(|known| **known != deployment.name).skip(1);
        deployment.precedes = later.filter(|later| configured.contains(&later.as_str())).cloned().collect();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::versions::Version;
    use super::*;

    fn chain(configured: &[&str], deployed: &[Deployment]) -> String {
        arrange(configured, deployed).into_iter().map(|link| link.name(configured, deployed)).collect()
    }

    #[test]
    fn a_deployed_interceptor_keeps_its_place_while_the_config_changes() {
        let configured = ["A", "B", "C"];
        let mut deployed = ["x", "y", "z"].map(|name| Deployment::new(name, Version::default()));
        assert_eq!(chain(&configured, &deployed), "ABCxyz");
        place(&configured, &mut deployed, "z", &Position::After("A".into())).unwrap();
        place(&configured, &mut deployed, "y", &Position::Before("z".into())).unwrap();
        place(&configured, &mut deployed, "x", &Position::First).unwrap();
        assert_eq!(chain(&configured, &deployed), "xAyzBC");
        assert_eq!(chain(&["A", "C", "D"], &deployed), "xAyzCD");
        assert_eq!(chain(&["C", "y"], &deployed), "xzCy");
        assert!(place(&configured, &mut deployed, "x", &Position::After("x".into())).is_err());
    }
}
