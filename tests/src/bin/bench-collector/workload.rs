//! What is profiled: a process that works for as many seconds as it is told to.

use std::fmt;

use perfbridge_testkit::Running;
use perfbridge_testkit::dotnet::App;
use perfbridge_tests::{Clocks, Server};

/// Tiered compilation has mostly settled by then.
const WARM_UP_SECONDS: u32 = 8;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Shop(&'static str),
    Server,
}

pub(crate) enum Workload {
    Shop(Running),
    Server(Server),
}

impl Workload {
    pub(crate) fn start(kind: Kind, variables: &[(&str, &str)]) -> Self {
        let variables = variables.iter().copied();
        let mut workload = match kind {
            Kind::Server => Self::Server(Server::start(variables).unwrap()),
            Kind::Shop(name) => {
                let mut command = App::build("Shop", 10).unwrap().command([name, "1", "--gated"]);
                Self::Shop(Running::ready(command.envs(variables)))
            }
        };
        workload.work(WARM_UP_SECONDS);
        workload
    }

    pub(crate) fn pid(&self) -> u32 {
        match self {
            Self::Shop(running) | Self::Server(Server { running, .. }) => running.pid(),
        }
    }

    pub(crate) fn work(&mut self, seconds: u32) -> Clocks {
        match self {
            Self::Server(server) => server.load(seconds),
            Self::Shop(running) => {
                running.send(&"\n".repeat(seconds as usize - 1));
                let add = |mut sum: Clocks, Clocks(methods, rounds)| {
                    methods.into_iter().for_each(|(method, time)| *sum.0.entry(method).or_default() += time);
                    Clocks(sum.0, sum.1 + rounds)
                };
                (0..seconds).map(|_| Clocks::parse(&running.line())).reduce(add).unwrap()
            }
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shop(name) => write!(f, "`Shop {name}`"),
            Self::Server => write!(f, "ASP.NET Core server, every core busy"),
        }
    }
}
