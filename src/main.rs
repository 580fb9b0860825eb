//! The `mcpool` command.
#![allow(dead_code, unused_imports)]

mod askers;
mod demo;
mod home;
mod logs;
mod sandbox;
mod settings;
mod sharing;
mod terminal;

fn main() {}
