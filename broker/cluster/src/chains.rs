//! A fingerprint of a node's interceptors, by which members tell whether they would run the same chains.

/// In chain order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Chains(pub Vec<Fingerprint>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    pub vhost: Option<String>,
    pub name: String,
    /// The digest of its code.
    pub module: String,
    /// A hash of all else.
    pub settings: String,
}

impl Chains {
    /// The first way in which these differ from the cluster's.
    pub fn difference(&self, agreed: &Self) -> Option<String> {
        let extra = self.0.iter().find_map(|own| match agreed.find(own) {
            None => Some(format!("it has the interceptor {:?}, which the cluster does not", own.name)),
            Some(theirs) if theirs.module != own.module => {
                Some(format!("its interceptor {:?} has another module", own.name))
            }
            Some(theirs) if theirs != own => Some(format!("its interceptor {:?} has other settings", own.name)),
            Some(_) => None,
        });
        let missing = agreed.0.iter().find(|theirs| self.find(theirs).is_none());
        extra
            .or(missing.map(|theirs| format!("it lacks the interceptor {:?}", theirs.name)))
            .or((self != agreed).then(|| "its interceptors are in another order".into()))
    }

    fn find(&self, wanted: &Fingerprint) -> Option<&Fingerprint> {
        self.0.iter().find(|own| own.name == wanted.name && own.vhost == wanted.vhost)
    }
}
