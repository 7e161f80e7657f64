//! Tells which container and pod a process is in. It reads files alone: no engine is asked, so none can stall it.

mod clues;
mod names;

use std::path::Path;

use perfbridge_trace::Container;
use rustc_hash::FxHashMap;

use self::clues::Clues;
use super::cgroup::{self, Cgroup};
use super::proc;

/// A capture of days may see any number of cgroups come and go.
const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub(crate) struct Containers {
    by_memberships: FxHashMap<String, Option<Container>>,
}

impl Containers {
    pub(crate) fn of(&mut self, pid: u32) -> Option<Container> {
        if self.by_memberships.len() >= MAX_REMEMBERED {
            self.by_memberships.clear();
        }
        let identify = |memberships: &String| {
            let mounts = proc::mounts(pid);
            names::look_up(Clues::read(memberships, &mounts), &mounts)
        };
        self.by_memberships.entry(proc::cgroups(pid)?).or_insert_with_key(identify).clone()
    }
}

/// The group that holds all of the container `id`, of which `pid` is a process, if the collector can reach it.
pub(crate) fn cgroup_of(id: &str, pid: u32) -> Option<Cgroup> {
    let memberships = proc::cgroups(pid)?;
    let is_containers =
        |path: &&Path| path.file_name().is_some_and(|name| name.to_string_lossy().contains(id));
    let path = Path::new(cgroup::path_in(&memberships)?).ancestors().find(is_containers)?;
    Cgroup::open(path).ok().filter(|cgroup| cgroup.members().contains(&pid))
}

/// What people call it: `pod/name`, `name`, or the id as engines shorten it.
pub(crate) fn label(container: &Container) -> String {
    let short_id = || container.id.as_ref().map(|id| id.chars().take(12).collect());
    let parts = [container.pod.clone(), container.name.clone().or_else(short_id)];
    parts.into_iter().flatten().collect::<Vec<String>>().join("/")
}
