//! The `pathPattern` class parameter: the part of Go's templates that local-path users write.

use crate::model::{Claim, FILE_NAME_LIMIT, StringMap};

const PATTERN_LIMIT: usize = 512;
const DIRECTORY_LIMIT: usize = 1024;

/// Messages continue a sentence that begins with the pattern.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("is longer than {PATTERN_LIMIT} characters")]
    TooLong,
    #[error("opens {{{{ and does not close it")]
    Unclosed,
    #[error(
        "uses {0:?}; the supported forms are .PVName, .PVC.Namespace, .PVC.Name, .PVC.UID, .PVC.Labels.KEY, .PVC.Annotations.KEY, and index .PVC.Labels \"KEY\" or the same for annotations"
    )]
    Unsupported(String),
    #[error("needs the claim's {0} {1:?}, with a value of 1 to 255 characters and no slash")]
    Missing(&'static str, String),
    #[error(
        "gives {0:?}; a directory must be relative and under 1024 characters, with no part that is empty, ., .., .localpool, unprintable or over 255 characters"
    )]
    Unsafe(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Text(String),
    PvName,
    Namespace,
    Name,
    Uid,
    Label(String),
    Annotation(String),
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, PatternError> {
        if text.len() > PATTERN_LIMIT {
            return Err(PatternError::TooLong);
        }
        let (mut pieces, mut rest) = (Vec::new(), text.trim());
        while let Some((before, opened)) = rest.split_once("{{") {
            let (action, after) = opened.split_once("}}").ok_or(PatternError::Unclosed)?;
            let (before, action) =
                action.strip_prefix("- ").map_or((before, action), |a| (before.trim_end(), a));
            let (action, after) =
                action.strip_suffix(" -").map_or((action, after), |a| (a, after.trim_start()));
            let piece =
                field(action).ok_or_else(|| PatternError::Unsupported(action.trim().into()))?;
            pieces.extend([Piece::Text(before.into()), piece]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        let pattern = Self(pieces);
        // Text that no claim could make safe is the class's fault.
        pattern.fill(|_| Ok("x".into()))?;
        Ok(pattern)
    }

    /// The claim's directory, relative to its path.
    pub fn render(&self, claim: &Claim) -> Result<String, PatternError> {
        // A slash would let a namespace's user pick a place among other namespaces' volumes.
        let value = |kind, values: &StringMap, key: &String| {
            let value = values.get(key).filter(|value| !value.is_empty() && !value.contains('/'));
            value.map(String::from).ok_or_else(|| PatternError::Missing(kind, key.clone()))
        };
        self.fill(|piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::PvName => Ok(claim.volume_name().to_string()),
            Piece::Namespace => Ok(claim.meta.key.namespace.clone()),
            Piece::Name => Ok(claim.meta.key.name.clone()),
            Piece::Uid => Ok(claim.meta.uid.clone()),
            Piece::Label(key) => value("label", &claim.labels, key),
            Piece::Annotation(key) => value("annotation", &claim.annotations, key),
        })
    }

    fn fill(
        &self,
        value: impl Fn(&Piece) -> Result<String, PatternError>,
    ) -> Result<String, PatternError> {
        let texts = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            field => value(field),
        });
        let filled: String = texts.collect::<Result<_, _>>()?;
        let directory = filled.trim_end_matches('/');
        let safe = |part: &str| {
            !matches!(part, "" | "." | ".." | ".localpool")
                && part.len() <= FILE_NAME_LIMIT
                && !part.contains(char::is_control)
        };
        match directory.len() < DIRECTORY_LIMIT && directory.split('/').all(safe) {
            true => Ok(directory.into()),
            false => Err(PatternError::Unsafe(filled)),
        }
    }
}

fn field(action: &str) -> Option<Piece> {
    fn of_claim(word: &str) -> Option<&str> {
        word.strip_prefix(".PVC.ObjectMeta.").or(word.strip_prefix(".PVC."))
    }
    let lookup = |map: &str, key: &str| match map {
        "Labels" => Some(Piece::Label(key.into())),
        "Annotations" => Some(Piece::Annotation(key.into())),
        _ => None,
    };
    match action.split_whitespace().collect::<Vec<_>>().as_slice() {
        [".PVName"] => Some(Piece::PvName),
        [word] => match of_claim(word)? {
            "Namespace" => Some(Piece::Namespace),
            "Name" => Some(Piece::Name),
            "UID" => Some(Piece::Uid),
            other => other.split_once('.').and_then(|(map, key)| lookup(map, key)),
        },
        ["index", map, key] => lookup(of_claim(map)?, key.strip_prefix('"')?.strip_suffix('"')?),
        _ => None,
    }
}
