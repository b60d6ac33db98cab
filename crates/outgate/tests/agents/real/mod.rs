//! Each agent, on its interactive screen, against a mock of its model's API.

mod accounts;
mod desk;
mod git;
mod logins;
mod model;
mod tasks;
