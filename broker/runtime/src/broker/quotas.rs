//! Keeps users and vhosts within their limits on connections and channels, in the whole cluster.
//!
//! A node shows what it wants before it asks the others what they have. So of two nodes that ask for the last place,
//! at least one sees the other, and steps back for a moment.

use crate::meter::{Quota, Share};
use crate::{Broker, ConnectionSpec, Error, Limit, Tenant};
use sluice_engine::ErrorKind;
use std::{sync::Arc, time::Duration};

/// How often a node steps back for another, and for how long at most.
const ATTEMPTS: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_millis(30);

/// One connection's part of its user's channels.
pub struct ChannelQuota {
    broker: Broker,
    share: Share,
}

impl ChannelQuota {
    pub fn count(&self) -> u64 {
        self.share.amount()
    }

    /// Says how many channels the connection has. It fails if these are more than before, and too many.
    pub async fn set(&mut self, count: u64) -> Result<(), sluice_engine::Error> {
        self.broker.resize(&mut self.share, count).await.map_err(|most| {
            let (Tenant::User(user) | Tenant::Vhost(user)) = &self.share.meter.quota.tenant;
            ErrorKind::NotAllowed.with(format!(
                "number of channels opened for user '{user}' has reached the maximum allowed user limit of {most}"
            ))
        })
    }
}

impl Broker {
    pub fn channel_quota(&self, user: &str) -> ChannelQuota {
        ChannelQuota { broker: self.clone(), share: self.share(Tenant::User(user.into()), Limit::Channels, None) }
    }

    /// A new connection's shares of its vhost's and its user's connections.
    pub(super) async fn admit(&self, user: &str, vhost: &str, spec: &ConnectionSpec) -> Result<[Share; 2], Error> {
        let name = spec.take_over.then(|| Arc::from(format!("{:?}", (vhost, user, &spec.client_id))));
        let refusal = |text: String| Error::from(ErrorKind::NotAllowed.with(text));
        let mut of_vhost = self.share(Tenant::Vhost(vhost.into()), Limit::Connections, name.clone());
        self.resize(&mut of_vhost, 1).await.map_err(|most| {
            refusal(format!(
                "access to vhost '{vhost}' refused for user '{user}': connection limit ({most}) is reached"
            ))
        })?;
        let mut of_user = self.share(Tenant::User(user.into()), Limit::Connections, name);
        self.resize(&mut of_user, 1).await.map_err(|most| {
            refusal(format!("connection refused for user '{user}': user connection limit ({most}) is reached"))
        })?;
        Ok([of_vhost, of_user])
    }

    fn share(&self, tenant: Tenant, limit: Limit, name: Option<Arc<str>>) -> Share {
        Share::new(self.0.meters.of(&Quota { tenant, limit }), name)
    }

    /// The error is the limit that leaves no room.
    async fn resize(&self, share: &mut Share, amount: u64) -> Result<(), u64> {
        let (meter, more) = (share.meter.clone(), amount.saturating_sub(share.amount()));
        let Some(most) = self.directory().limit(&meter.quota.tenant, meter.quota.limit).filter(|_| more > 0) else {
            share.set(amount);
            return Ok(());
        };
        let _turn = meter.turn.lock().await;
        for _ in 0..ATTEMPTS {
            let (wanted, here) = (meter.want(more), meter.usage(share.name.as_deref()).held + more);
            let others = match self.0.cluster.as_ref().filter(|_| here <= most) {
                Some(cluster) => cluster.usages(meter.quota.clone(), share.name.as_deref().map(String::from)).await,
                None => Vec::new(),
            };
            let held = here + others.iter().map(|usage| usage.held).sum::<u64>();
            if held > most {
                break;
            }
            if held + others.iter().map(|usage| usage.wanted).sum::<u64>() <= most {
                share.set(amount);
                return Ok(());
            }
            drop(wanted);
            tokio::time::sleep(LONGEST_PAUSE * u32::from(crate::random::<1>()[0]) / u32::from(u8::MAX)).await;
        }
        Err(most)
    }
}
