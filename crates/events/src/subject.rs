//! Subjects, in which users' text can never act as a separator or a wildcard.

use std::fmt::Write;

/// What every subject starts with.
pub const PREFIX: &str = "jobwright.v1";

/// `text` as one subject token: any byte but a letter, a digit or `-` becomes `_` and two
/// hexadecimal digits, so the Job `a.b` is `a_2eb`. The empty text is `_`.
pub fn token(text: &str) -> String {
    if text.is_empty() {
        return "_".to_owned();
    }
    text.bytes().fold(String::with_capacity(text.len()), |mut token, byte| {
        if byte.is_ascii_alphanumeric() || byte == b'-' {
            token.push(char::from(byte));
        } else {
            let _infallible = write!(token, "_{byte:02x}");
        }
        token
    })
}

pub(crate) fn join(topic: &str, parts: &[&str]) -> String {
    parts.iter().fold(format!("{PREFIX}.{topic}"), |subject, part| subject + "." + &token(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_one_literal_token() {
        assert_eq!(join("t", &["a.b", "* >", "", "_2e"]), "jobwright.v1.t.a_2eb._2a_20_3e._._5f2e");
    }
}
