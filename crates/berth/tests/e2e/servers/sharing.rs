//! Two servers on one etcd.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::*;

#[test]
fn servers_share_keys_and_writes_and_one_leads_at_a_time() {
    let Some(etcd) = Etcd::alone(Etcd::URL, &[]) else { return };
    // Nothing listens at the first address.
    let flags = ["--etcd", "http://127.0.0.1:2378,http://127.0.0.1:2379"];
    let (mut first, second) = (server(&flags), server(&flags));
    assert!(!second.data_dir().join("authority.pem").exists() && !second.data_dir().join("berth.db").exists());
    assert!(first.log().contains(LEADS) && !second.log().contains(LEADS));

    let visitor = Api::new(&second.kubeconfig(), Some(&first.kubeconfig()));
    let token = first.ok("POST", "/api/v1/namespaces/default/serviceaccounts/default/token", &json!({"spec": {}}));
    let bearer = format!("Bearer {}", token["status"]["token"].text());
    assert_eq!(Api::new(&second.kubeconfig(), None).raw("GET", "/apis", &[("Authorization", &bearer)], b"").0, 200);

    let since = revision_of(&first.get(CONFIG_MAPS));
    let mut watch =
        second.watch(&format!("{CONFIG_MAPS}?watch&fieldSelector=metadata.name=it&resourceVersion={since}"));
    for _ in 0..20 {
        let created = first.ok("POST", CONFIG_MAPS, &named("it"));
        assert_eq!(visitor.get(&format!("{CONFIG_MAPS}/it")), created);
        assert_eq!(watch.next().unwrap()["object"], created);
        visitor.delete(&format!("{CONFIG_MAPS}/it"));
        assert!(first.list(CONFIG_MAPS).iter().all(|it| name_of(it) != "it"));
        assert_eq!(watch.next().unwrap()["type"], "DELETED");
    }

    succeed(&mut first.command(&["down"]));
    second.create(DEPLOYMENTS, workload("web", 2, plain_spec()));
    until("the second server has made the pods", || second.pods_of("web").len() == 2);
    assert_says(&second.log(), LEADS);

    assert_says(&refusal_to_start(&first.data_dir(), &[]), "is in etcd; pass --etcd http://127.0.0.1:2378,");
    first.restart();
    etcd.control(&["del", "--prefix", "/berth/"]);
    until("the servers have stopped", || [&first, &second].iter().all(|it| it.log().contains("has been replaced")));
    first.kill();
    assert_says(&refusal_to_start(&first.data_dir(), &flags), "holds no berth cluster");
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, new_key()).unwrap()
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

#[test]
fn etcd_and_berth_check_each_others_certificates() {
    let (files, issuer, key) = (Files::new(), authority(), new_key());
    let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, "member");
    let certificate = files.write("certificate", params.signed_by(&key, &issuer).unwrap().pem());
    let (ca, key) = (files.write("ca", issuer.pem()), files.write("key", key.serialize_pem()));
    let url = "https://127.0.0.1:2379";
    let flags = ["--cert-file", &certificate, "--key-file", &key, "--trusted-ca-file", &ca, "--client-cert-auth"];
    let Some(_etcd) = Etcd::alone(url, &flags) else { return };

    let identity = ["--etcd-certfile", &certificate, "--etcd-keyfile", &key];
    let cluster = server(&[&["--etcd", url, "--etcd-cafile", &ca], &identity[..]].concat());
    cluster.create(CONFIG_MAPS, named("it"));
    succeed(&mut cluster.command(&["backup", &files.path("backup")]));

    let other = files.write("other", authority().pem());
    let refused: [(&[&str], &str); 6] = [
        (&["--etcd", url, "--etcd-cafile", &other], "invalid peer certificate"),
        (&["--etcd", url, "--etcd-cafile", &ca], "--etcd-certfile"),
        (&["--etcd", url], "--etcd-cafile"),
        (&["--etcd", Etcd::URL, "--etcd-cafile", &ca], "must start with https"),
        (&["--etcd", "127.0.0.1:2379"], "expected http://HOST:PORT"),
        (
            &["--etcd", "http://127.0.0.1:2378"],
            "unreachable or has no quorum (http://127.0.0.1:2378: Connection refused",
        ),
    ];
    std::thread::scope(|scope| {
        for (flags, words) in refused {
            scope.spawn(move || assert_says(&refusal_to_start(Files::new().0.path(), flags), words));
        }
    });
}

#[test]
fn a_server_does_not_take_the_name_of_a_live_node_elsewhere() {
    let Some(_etcd) = Etcd::alone(Etcd::URL, &[]) else { return };
    let flags = ["--etcd", Etcd::URL, "--node-grace", "1h"];
    let (files, first, name) = (Files::new(), server(&flags), berth_node::host_name());
    let status = json!({"addresses": [{"type": "InternalIP", "address": "192.0.2.99"}]});
    first.create("/api/v1/nodes", json!({"metadata": {"name": name}, "status": status}));
    let lease = json!({"metadata": {"name": name}, "spec": {"renewTime": "2200-01-01T00:00:00.000000Z"}});
    first.create("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", lease);
    let refusal = stderr_of(berth().args(["up", "--data-dir", &files.path("twin")]).args(flags).args(["--", "true"]));
    assert_says(&refusal, "is taken by the machine at 192.0.2.99");
}

#[test]
fn a_data_folder_does_not_serve_a_cluster_that_took_the_place_of_its_own() {
    let Some(etcd) = Etcd::alone(Etcd::URL, &[]) else { return };
    let flags = ["--etcd", Etcd::URL];
    let mut old = server(&flags);
    old.kill();
    etcd.control(&["del", "--prefix", "/berth/"]);
    let _new = server(&flags);
    assert_says(&refusal_to_start(&old.data_dir(), &flags), "belongs to another cluster");
}
