//! What the RxJS timelines leave out, written as script tests.

use super::{CONFIG, assert_all_pass};

#[test]
fn combining() {
    assert_all_pass(include_str!("scripts/combining.rhai"), CONFIG);
}

#[test]
fn time_and_errors() {
    assert_all_pass(include_str!("scripts/time_and_errors.rhai"), CONFIG);
}

#[test]
fn windows_and_groups() {
    assert_all_pass(include_str!("scripts/windows_and_groups.rhai"), CONFIG);
}

#[test]
fn sharing_and_effects() {
    assert_all_pass(include_str!("scripts/sharing_and_effects.rhai"), CONFIG);
}
