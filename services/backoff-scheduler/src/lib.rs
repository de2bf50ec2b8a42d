//! Decides when a failed Job may try again.
