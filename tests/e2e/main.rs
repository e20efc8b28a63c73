//! Drives the real binary over real sockets. A module for each topic.

mod support;

mod cli;
mod isolation;
