//! What keeps a move from beginning.

use localpool_api::{Cause, Reason};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub cause: Cause,
    /// Whether the move asks for something impossible, so that waiting cannot help.
    pub is_final: bool,
}

impl Obstacle {
    pub(super) fn passing(reason: Reason, message: String) -> Self {
        Cause::new(reason, message).into()
    }

    pub(super) fn impossible(message: String) -> Self {
        Self { cause: Cause::new(Reason::NotMovable, message), is_final: true }
    }
}

impl From<Cause> for Obstacle {
    fn from(cause: Cause) -> Self {
        Self { cause, is_final: false }
    }
}
