//! A real API server admits the manifests. It has no nodes, so no pod runs.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use perfbridge_testkit::{Missing, program, repository, require};
use perfbridge_tests::{Collecting, collector, run, wait_until};
use serde_json::Value;
use tempfile::TempDir;

const TOKEN: &str = "test";

/// On the loopback interface, with its own keys and store.
struct Cluster {
    _servers: [Collecting; 2],
    folder: TempDir,
    port: u16,
}

impl Cluster {
    fn start() -> Result<Self, Missing> {
        let [etcd, api_server, openssl, _] = ["etcd", "kube-apiserver", "openssl", "kubectl"]
            .map(program)
            .map(|found| found.map(Command::new));
        let folder = tempfile::tempdir().unwrap();
        let in_folder = |mut command: Command, line: &str| {
            command.current_dir(folder.path()).args(line.split_whitespace());
            command
        };
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, store, peers] = listeners.map(|listener| listener.local_addr().unwrap().port());
        fs::write(folder.path().join("tokens"), format!("{TOKEN},admin,1,system:masters\n")).unwrap();
        fs::write(folder.path().join("kubeconfig"), "").unwrap();
        run(&mut in_folder(openssl?, "genrsa -out accounts.key 2048")).expect_success();

        let [store, peers] = [store, peers].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd_flags = format!(
            "--listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peers} \
             --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
        );
        let api_flags = format!(
            "--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --cert-dir=. \
             --token-auth-file=tokens --service-account-issuer=test --service-account-key-file=accounts.key \
             --service-account-signing-key-file=accounts.key"
        );
        let servers = [in_folder(etcd?, &etcd_flags), in_folder(api_server?, &api_flags)];
        Ok(Self { _servers: servers.map(|mut command| Collecting::spawn(&mut command)), folder, port })
    }

    fn kubectl(&self, line: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.current_dir(repository()).env("HOME", self.folder.path());
        command.arg("--kubeconfig").arg(self.folder.path().join("kubeconfig"));
        command.arg("--certificate-authority").arg(self.folder.path().join("apiserver.crt"));
        command.arg(format!("--server=https://127.0.0.1:{}", self.port)).args(["--token", TOKEN]);
        command.args(line.split_whitespace());
        command
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&run(self.kubectl(line).arg("--output=json")).expect_success().stdout).unwrap()
    }
}

/// The collector parses `arguments`, and gets as far as looking for its output folder.
#[track_caller]
fn expect_understood(arguments: &[Value]) {
    let mut words: Vec<_> = arguments.iter().map(|word| word.as_str().unwrap()).collect();
    words[1] = "/no/such/folder/name";
    run(collector(Path::new("/")).args(words)).expect_error(&["cannot use the folder"]);
}

#[test]
fn the_manifests_and_the_debug_recipe_are_admitted() {
    require!(program("kubectl"));
    let cluster = require!(Cluster::start());
    // The controller that would make this account is not running.
    wait_until("the API server is up", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        run(&mut cluster.kubectl("create serviceaccount default")).status.success()
    });

    let create =
        |file| cluster.json(&format!("create --validate=strict --filename docker/kubernetes/{file}"));
    expect_understood(create("sidecar-pod.yaml")["spec"]["initContainers"][0]["args"].as_array().unwrap());
    let job = create("every-node-job.yaml");
    expect_understood(job["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap());

    let manual = fs::read_to_string(repository().join("docs/containers.md")).unwrap().replace("\\\n", " ");
    let recipe = manual.lines().find_map(|line| line.strip_prefix("kubectl debug ")).unwrap();
    let recipe = recipe.split(" > ").next().unwrap();
    run(&mut cluster.kubectl(&format!("debug --attach=false {recipe}"))).expect_success();
    let added = &cluster.json("get pod shop")["spec"]["ephemeralContainers"][0];
    assert_eq!(added["targetContainerName"], "app");
    assert!(
        added["securityContext"]["capabilities"]["add"].as_array().unwrap().contains(&"SYS_ADMIN".into())
    );
    expect_understood(&added["command"].as_array().unwrap()[1..]);
}
