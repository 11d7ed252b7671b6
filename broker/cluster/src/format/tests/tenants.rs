//! What members send of topic permissions and limits.

use super::Samples;
use crate::format::peer::Request;
use sluice_engine::{Access, TopicAccess};
use sluice_runtime::member::{Quota, Usage};
use sluice_runtime::{Alarm, Limit, Tenant};

pub(super) fn version_2(samples: &mut Samples) {
    samples.add("topic-access", [access()]);
    let usage = |tenant, limit| Request::Usage(Quota { tenant, limit }, Some("own".into()));
    samples.add("user-quota", Limit::OF_USER.iter().map(|limit| usage(Tenant::User("ann".into()), *limit)));
    samples.add("vhost-quota", Limit::OF_VHOST.iter().map(|limit| usage(Tenant::Vhost("/".into()), *limit)));
    samples.add("usage", [Usage { held: 300, wanted: 1 }]);
    samples.add("vhost-disk", [Alarm::VhostDisk]);
}

pub(super) fn access() -> Access {
    Access { topics: vec![TopicAccess { exchange: "e".into(), write: "w".into(), read: "r".into() }], ..Access::full() }
}
