//! Makes the list of interceptors that a vhost's engine is given: those of the config, and those that are deployed.

use super::{blocking, modules::builder};
use crate::deployments::{Deployment, Deployments, Link, arrange};
use crate::{Broker, Error, Settings, SetupError, dry_run, log::Escaped};
use sluice_engine::{Attach, InterceptorSpec, SettingError, check_interceptor};
use std::sync::Arc;

impl Broker {
    /// The names of a vhost's configured and deployed interceptors, in chain order.
    pub fn chain_order(&self, vhost: &str, deployed: &[Deployment]) -> Vec<String> {
        let settings = self.settings();
        let configured = settings.configured_names(vhost);
        arrange(&configured, deployed).into_iter().map(|link| link.name(&configured, deployed).into()).collect()
    }

    /// In chain order, compiled and checked, so that the vhost's thread has neither to do.
    pub(super) async fn chain(
        &self,
        vhost: &str,
        settings: &Arc<Settings>,
        deployments: &Deployments,
    ) -> Result<Vec<InterceptorSpec>, SetupError> {
        let (requested, configured): (Vec<_>, Vec<_>) =
            settings.interceptors_of(vhost).into_iter().partition(|spec| spec.attach == Attach::OnRequest);
        let mut chain = Vec::new();
        for link in arrange(&settings.configured_names(vhost), deployments.wanted()) {
            chain.push(match link {
                Link::Configured(index) => configured[index].clone(),
                Link::Deployed(index) => {
                    self.deployed(vhost, settings, deployments, &deployments.wanted()[index]).await?
                }
            });
        }
        chain.extend(requested);
        let (settings, vhost) = (settings.clone(), vhost.to_owned());
        blocking(move || {
            dry_run::start(&settings, &vhost, chain.clone())?;
            chain.iter_mut().for_each(|spec| spec.checked = true);
            Ok(chain)
        })
        .await
    }

    async fn deployed(
        &self,
        vhost: &str,
        settings: &Settings,
        deployments: &Deployments,
        deployment: &Deployment,
    ) -> Result<InterceptorSpec, SetupError> {
        let name = &deployment.name;
        let mut spec = self.version(settings, deployment, deployment.current).await.map_err(|why| {
            let text = format!("its deployed version {} cannot run: {why}", deployment.current);
            let error = SettingError { interceptor: name.clone(), setting: None, text };
            SetupError::Interceptor { vhost: vhost.into(), error }
        })?;
        if let Some(number) = deployment.shadow {
            match self.version(settings, deployment, number).await {
                Ok(shadow) => spec.shadow = Some(Arc::new(shadow)),
                // No traffic depends on it.
                Err(why) => {
                    tracing::warn!(vhost, interceptor = name, "its shadow cannot run: {}", Escaped(&why.to_string()));
                }
            }
        }
        if let Some(pending) = deployments.pending.as_ref().filter(|pending| pending.name == *name) {
            spec.discard_state = pending.discard_state;
            if let Some(old) =
                deployments.settled.iter().find(|it| it.name == *name && it.current != deployment.current)
            {
                spec.previous = self.version(settings, old, old.current).await.ok().map(Arc::new);
            }
        }
        Ok(spec)
    }

    async fn version(
        &self,
        settings: &Settings,
        deployment: &Deployment,
        number: u32,
    ) -> Result<InterceptorSpec, SetupError> {
        let version = deployment.version(number).ok_or_else(|| Error::invalid("the directory lacks it"))?;
        let module = self.compiled(&deployment.name, version).await?;
        let spec =
            builder(settings)?.interceptor(&deployment.name, module, &version.settings).map_err(Error::invalid)?;
        blocking(move || {
            check_interceptor(&spec).map_err(|error| Error::invalid(error.text))?;
            Ok(InterceptorSpec { checked: true, ..spec })
        })
        .await
    }
}
