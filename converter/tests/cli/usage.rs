//! What every command shares: help and exit statuses.

use crate::run::converter;

#[test]
fn help_lists_the_exit_statuses() {
    assert!(converter!["--help"].success().stdout.contains("2 wrong usage"));
}

#[test]
fn an_unknown_command_is_wrong_usage() {
    assert!(converter!["frobnicate"].failure(2).contains("frobnicate"));
}
