use std::time::Duration;

/// Why a request to the API server did not succeed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, if an answer came.
    pub code: Option<u16>,
    /// The server's own words, or what went wrong on the way.
    pub message: String,
    /// The `reason` and the `field` of each cause that the server listed, and a 409's own `reason`.
    pub causes: Vec<String>,
    /// How long the server asked us to stay away.
    pub retry_after: Option<Duration>,
}

impl ApiError {
    /// The server answered with an error status.
    pub fn answer(code: u16, message: impl Into<String>) -> Self {
        Self { code: Some(code), ..Self::no_answer(message) }
    }

    /// The request timed out, its connection broke, or the answer made no sense.
    pub fn no_answer(message: impl Into<String>) -> Self {
        Self { code: None, message: message.into(), causes: Vec::new(), retry_after: None }
    }

    /// The same error, saying which step of a larger task it stopped.
    pub fn in_step(self, step: &str) -> Self {
        Self { message: format!("cannot {step}: {}", self.message), ..self }
    }

    /// 404: there is no such object.
    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    /// 409: a precondition failed, or the name is taken.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    /// A 409 that says nothing of a name: the server lost a race of its own, as for a quota's count.
    pub fn is_lost_race(&self) -> bool {
        self.is_conflict() && self.has_cause("Conflict")
    }

    /// 422: the object would be invalid.
    pub fn is_invalid(&self) -> bool {
        self.code == Some(422)
    }

    /// 429: the server is shedding load.
    pub fn is_throttled(&self) -> bool {
        self.code == Some(429)
    }

    /// Whether a write may have been applied all the same, or may still be.
    pub fn is_unclear(&self) -> bool {
        self.code.is_none_or(|code| code >= 500 || code == 408)
    }

    /// Whether the server listed a cause with this reason or field.
    pub fn has_cause(&self, reason_or_field: &str) -> bool {
        self.causes.iter().any(|cause| cause == reason_or_field)
    }
}
