//! Why something was refused, or a connection ends.

use rmqtt_codec::v5::DisconnectReasonCode as Code;
use sluice_connection::CallError;
use sluice_engine::ErrorKind;
use sluice_runtime::CloseReason;

#[derive(Debug)]
pub(crate) struct End {
    pub code: Code,
    pub text: String,
    /// False if the client ended the connection, and so needs no word.
    pub is_ours: bool,
}

impl End {
    pub fn new(code: Code, text: impl Into<String>) -> Self {
        Self { code, text: text.into(), is_ours: true }
    }

    pub fn by_client(code: Code) -> Self {
        // Only the broker can know of a takeover.
        let code = if code == Code::SessionTakenOver { Code::UnspecifiedError } else { code };
        Self { code, text: String::new(), is_ours: false }
    }

    /// Whether the client said goodbye or the broker is stopping: then no message can have been the cause.
    pub fn is_orderly(&self) -> bool {
        if self.is_ours { self.code == Code::ServerShuttingDown } else { u8::from(self.code) < 0x80 }
    }

    /// The same reason among the codes of another packet, which share their numbers.
    pub fn reason<Reason: TryFrom<u8>>(&self, otherwise: Reason) -> Reason {
        u8::from(self.code).try_into().unwrap_or(otherwise)
    }
}

impl From<sluice_engine::Error> for End {
    fn from(error: sluice_engine::Error) -> Self {
        let code = match error.kind {
            _ if error.is_for_a_limit() => Code::QuotaExceeded,
            ErrorKind::AccessRefused | ErrorKind::NotAllowed => Code::NotAuthorized,
            ErrorKind::ResourceError => Code::QuotaExceeded,
            _ => Code::ImplementationSpecificError,
        };
        Self::new(code, error.text)
    }
}

impl From<CloseReason> for End {
    fn from(reason: CloseReason) -> Self {
        let code = match reason {
            CloseReason::Shutdown => Code::ServerShuttingDown,
            CloseReason::TakenOver => Code::SessionTakenOver,
            CloseReason::Expired => Code::MaximumConnectTime,
            CloseReason::Revoked => Code::NotAuthorized,
            CloseReason::Operator(_) | CloseReason::VhostDeleted => Code::AdministrativeAction,
            CloseReason::Unavailable(_) => Code::ServerBusy,
        };
        Self::new(code, reason.to_string())
    }
}

impl From<CallError> for End {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(error) => error.into(),
            CallError::Closed(reason) => reason.into(),
        }
    }
}
