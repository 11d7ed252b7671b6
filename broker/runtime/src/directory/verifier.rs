//! Checks passwords, so that clients with a wrong one do not keep out those with the right one.
//!
//! A slow hash is computed once for each password that is offered, right or wrong. Until then clients take turns:
//! each user has one place in the line for a core, and each of its addresses one place in the line for that.

use super::{Directory, Login, PasswordHash};
use parking_lot::Mutex;
use ring::hmac;
use std::collections::{HashMap, HashSet, VecDeque};
use std::net::IpAddr;
use std::sync::{Arc, Weak};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard, Semaphore};

const MAX_WRONG_PASSWORDS: usize = 65_536;

/// Stands for one password tried against one hash. Its key never leaves the process, so the time that a look-up takes
/// tells a client nothing.
type Attempt = [u8; 32];

/// A user, and one of its addresses or all of them.
type LineName = (String, Option<IpAddr>);

pub(crate) struct Verifier {
    key: hmac::Key,
    verdicts: Arc<Mutex<Verdicts>>,
    lines: Mutex<HashMap<LineName, Weak<AsyncMutex<()>>>>,
    /// Wrong guesses must not take every core from the clients that are in.
    cores: Arc<Semaphore>,
}

impl Verifier {
    pub(crate) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, &crate::random::<32>()),
            verdicts: Arc::default(),
            lines: Mutex::default(),
            cores: Arc::new(Semaphore::new(cores.div_ceil(2))),
        }
    }

    pub(crate) async fn verify(&self, login: &Login, password: &[u8], peer: IpAddr) -> bool {
        let Some(hash) = &login.user.password else { return false };
        if !hash.is_slow() {
            return hash.verify(password);
        }
        let (user, attempt) = (login.user().to_owned(), self.attempt(hash, password));
        let known = || self.verdicts.lock().find(&user, &attempt);
        let mut turns = Vec::new();
        for address in [Some(peer), None] {
            // When a fleet connects at once, the first one's check serves all.
            if let Some(verdict) = known() {
                return verdict;
            }
            turns.push(self.turn((user.clone(), address)).await);
        }
        if let Some(verdict) = known() {
            return verdict;
        }
        let Ok(core) = self.cores.clone().acquire_owned().await else { return false };
        let (hash, password, verdicts) = (hash.clone(), password.to_vec(), self.verdicts.clone());
        // This runs to its end, so the work of a client that gives up is there for its next try.
        let check = move || {
            let is_right = hash.verify(&password);
            verdicts.lock().remember(user, attempt, is_right);
            drop((core, turns));
            is_right
        };
        tokio::task::spawn_blocking(check).await.unwrap_or(false)
    }

    fn attempt(&self, hash: &PasswordHash, password: &[u8]) -> Attempt {
        let tag = hmac::sign(&self.key, &[hash.to_string().as_bytes(), b"\0", password].concat());
        tag.as_ref().try_into().expect("SHA-256 gives 32 bytes")
    }

    async fn turn(&self, name: LineName) -> OwnedMutexGuard<()> {
        let line = {
            let mut lines = self.lines.lock();
            if lines.len() == lines.capacity() {
                lines.retain(|_, line| line.strong_count() > 0);
            }
            let slot = lines.entry(name).or_default();
            let line = slot.upgrade().unwrap_or_default();
            *slot = Arc::downgrade(&line);
            line
        };
        line.lock_owned().await
    }

    pub(crate) fn forget_deleted(&self, directory: &Directory) {
        self.verdicts.lock().right.retain(|user, _| directory.user(user).is_some());
    }
}

#[derive(Default)]
struct Verdicts {
    /// By user, so that no number of wrong passwords pushes one out.
    right: HashMap<String, Attempt>,
    wrong: HashSet<Attempt>,
    oldest_first: VecDeque<Attempt>,
}

impl Verdicts {
    fn find(&self, user: &str, attempt: &Attempt) -> Option<bool> {
        if self.right.get(user) == Some(attempt) { Some(true) } else { self.wrong.contains(attempt).then_some(false) }
    }

    fn remember(&mut self, user: String, attempt: Attempt, is_right: bool) {
        if is_right {
            self.right.insert(user, attempt);
        } else if self.wrong.insert(attempt) {
            self.oldest_first.push_back(attempt);
        }
        if self.oldest_first.len() > MAX_WRONG_PASSWORDS
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.wrong.remove(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Change, User};
    use std::net::Ipv4Addr;
    use tokio::task::JoinSet;

    const RIGHT: &str = "test12";
    const HASH: &str = "pbkdf2-sha256:1000:AAECAwQFBgcICQoLDA0OD+SqIgadKl6/TjB1pMc8VR8+2EmcEoFP0wOQTP/SiQ2P";

    /// A login that is under way: a user, a password and the last byte of an address.
    type Client = (&'static str, String, u8);

    /// A verifier with one core.
    fn verifier() -> Arc<Verifier> {
        Arc::new(Verifier { cores: Arc::new(Semaphore::new(1)), ..Verifier::new() })
    }

    async fn verify(verifier: Arc<Verifier>, (name, password, host): Client) -> bool {
        let (mut directory, peer) = (Directory::default(), Ipv4Addr::new(192, 0, 2, host).into());
        let user = User { name: name.into(), password: HASH.parse().ok(), ..User::default() };
        directory.apply(Change::PutUser(user)).unwrap();
        verifier.verify(&directory.log_in(name, peer).unwrap(), password.as_bytes(), peer).await
    }

    /// How many wrong passwords are hashed before that of a client who comes after the whole crowd.
    async fn hashed_before(valid: Client, crowd: impl Iterator<Item = Client>) -> usize {
        let (verifier, mut clients) = (verifier(), JoinSet::new());
        let busy = verifier.cores.acquire().await.unwrap();
        for client in crowd {
            clients.spawn(verify(verifier.clone(), client));
            tokio::task::yield_now().await;
        }
        drop(busy);
        assert!(verify(verifier.clone(), valid).await);
        verifier.verdicts.lock().wrong.len()
    }

    #[tokio::test]
    async fn a_password_is_hashed_once_whether_right_or_wrong() {
        let verifier = verifier();
        for _ in 0..2 {
            assert!(!verify(verifier.clone(), ("fleet", "stale".into(), 1)).await);
            assert!(verify(verifier.clone(), ("fleet", RIGHT.into(), 1)).await);
            // From here on, whatever needs a core fails.
            verifier.cores.close();
        }
        assert_eq!(verifier.verdicts.lock().wrong.len(), 1);
    }

    #[tokio::test]
    async fn a_crowd_with_many_wrong_passwords_holds_one_place_in_the_line() {
        let crowd = || (0..100).map(|number| ("fleet", format!("stale {number}"), 1));
        assert!(hashed_before(("billing", RIGHT.into(), 1), crowd()).await < 10);
        assert!(hashed_before(("fleet", RIGHT.into(), 2), crowd()).await < 10);
    }

    #[test]
    fn wrong_passwords_push_out_only_each_other() {
        let attempt = |number: usize| std::array::from_fn(|index| *number.to_le_bytes().get(index).unwrap_or(&0));
        let mut verdicts = Verdicts::default();
        (0..MAX_WRONG_PASSWORDS + 2).for_each(|number| verdicts.remember("ann".into(), attempt(number), number == 0));
        assert_eq!([0, 1, 2].map(|number| verdicts.find("ann", &attempt(number))), [Some(true), None, Some(false)]);
    }
}
