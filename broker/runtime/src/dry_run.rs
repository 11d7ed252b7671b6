//! Tries settings on an engine in memory, so that a mistake in them changes nothing.

use crate::{Error, Settings, SetupError, clock, vhost::options};
use sluice_engine::{Access, ClientId, Command, Engine, Event, InterceptorSpec, Millis, Peer, Recovery};
use sluice_engine::{Request, SessionId, VhostRules};

const CLIENT: ClientId = ClientId(1);
/// An engine with no messages answers within a few rounds.
const MAX_ROUNDS: usize = 10_000;

/// Declares what the settings list, and then fails with the first of the `clashes`, if there is one.
pub(crate) fn run(settings: &Settings, vhost: &str, clashes: Vec<SetupError>) -> Result<(), SetupError> {
    let mut trial = Trial { engine: start(settings, vhost, settings.interceptors_of(vhost))?, now: clock::now() };
    if let Some(listed) = settings.vhosts.iter().find(|listed| listed.name == vhost) {
        trial.engine.set_rules(VhostRules { default_queue_type: listed.default_queue_type, ..VhostRules::default() });
    }
    trial.execute(Command::Connect(Box::new(Peer { access: Access::full(), ..Peer::default() })))?;
    settings.declarations(vhost).into_iter().try_for_each(|(item, request)| {
        trial.request(request).map_err(|error| SetupError::Declaration { item, text: error.to_string() })
    })?;
    clashes.into_iter().next().map_or(Ok(()), Err)
}

/// An empty engine, if the interceptors take their configs and go together.
pub(crate) fn start(settings: &Settings, vhost: &str, chain: Vec<InterceptorSpec>) -> Result<Engine, SetupError> {
    let engine = Recovery::new(options(settings, vhost)).finish(chain, clock::now());
    engine.map_err(|error| SetupError::Interceptor { vhost: vhost.into(), error })
}

/// The listed queues and exchanges that an engine has, and that cannot become what the settings say.
pub(crate) fn clashes(engine: &Engine, settings: &Settings, vhost: &str) -> Vec<SetupError> {
    let clash =
        |(item, request)| Some(SetupError::Declaration { item, text: engine.check_amend(&request).err()?.text });
    settings.declarations(vhost).into_iter().filter_map(clash).collect()
}

struct Trial {
    engine: Engine,
    now: Millis,
}

impl Trial {
    fn request(&mut self, request: Request) -> Result<(), Error> {
        self.execute(Command::Session(SessionId(1), request))
    }

    /// Runs a command until its one event comes.
    fn execute(&mut self, command: Command) -> Result<(), Error> {
        let mut waiting = Some(command);
        for _ in 0..MAX_ROUNDS {
            waiting = waiting.and_then(|command| self.engine.execute(CLIENT, command));
            self.engine.work();
            if let Some(batch) = self.engine.take_batch() {
                self.engine.synced(batch.number);
            }
            match self.engine.take_events().into_iter().flat_map(|(_, events)| events).next() {
                Some((_, Event::Failed(failure))) => return Err(failure.error.into()),
                Some(_) => return Ok(()),
                None => self.now += 1,
            }
            self.engine.set_time(self.now);
        }
        Err(Error::Unavailable("the engine gave no answer".into()))
    }
}
