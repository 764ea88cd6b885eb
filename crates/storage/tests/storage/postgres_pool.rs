use duebridge_storage::postgres::Pool;
use duebridge_testkit::test_database;

fn refusal(url: &str) -> String {
    Pool::connect(url, 1).err().expect("refused").to_string()
}

fn is_encrypted(url: &str) -> bool {
    let pool = Pool::connect(url, 1).unwrap();
    let row = pool.get().unwrap().query_one("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", &[]);
    row.unwrap().get(0)
}

#[test]
fn a_bad_url_is_explained_without_its_password() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for (url, remedy) in [
        ("mysql://u:hunter2@SERVER/db", "postgres://"),
        ("postgres://u:a@hunter2@SERVER/db", "%40"),
        ("postgres://u:a?hunter2@SERVER/db", "%3F"),
        ("postgres://127.0.0.1:hunter2/db", "bad port"),
        ("postgres://u:hunter2@SERVER/db?hunter2=1", "unknown parameter"),
        ("postgres://u:hunter2@SERVER/db?sslmode=on", "verify-full"),
        ("postgres://u:hunter2@SERVER/db?sslmode=verify-ca", "sslrootcert"),
        ("postgres://u:hunter2@SERVER/db?sslmode=prefer&sslrootcert=system", "verify-full"),
        ("postgres://u:hunter2@SERVER/db?sslrootcert=no%20such.pem", "no such.pem"),
        ("postgres://u:hunter2@SERVER/db", "Check that the server runs"),
    ] {
        let message = refusal(&url.replace("SERVER", &format!("127.0.0.1:{port}")));
        assert!(message.contains(remedy) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_wrong_password_or_database_names_its_remedy() {
    let url = test_database();
    let message = refusal(&url.replacen('@', "hunter2@", 1));
    assert!(message.contains("Check the user and password") && !message.contains("hunter2"), "{message}");
    assert!(refusal(&format!("{url}_absent")).contains("Create the database"));
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn sslmode_decides_what_is_encrypted_and_verified() {
    let by_address = test_database();
    let by_name = by_address.replace("127.0.0.1", "localhost");
    let issuer = format!("sslrootcert={}", std::env::var("DUEBRIDGE_TEST_POSTGRES_CA").unwrap());
    assert!(!is_encrypted(&format!("{by_address}?sslmode=disable")));
    assert!(is_encrypted(&by_address));
    assert!(is_encrypted(&format!("{by_address}?sslmode=require")));
    assert!(is_encrypted(&format!("{by_address}?sslmode=verify-ca&{issuer}")));
    assert!(is_encrypted(&format!("{by_name}?sslmode=verify-full&{issuer}")));
    assert!(refusal(&format!("{by_address}?sslmode=verify-full&{issuer}")).contains("not valid for name"));
    assert!(refusal(&format!("{by_name}?sslmode=verify-full")).contains("`sslrootcert`"));
    assert!(refusal(&format!("{by_name}?sslrootcert=system")).contains("`sslrootcert`"));
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn more_threads_than_connections_take_turns() {
    let pool = Pool::connect(&test_database(), 2).unwrap();
    let count = "SELECT count(*) FROM pg_stat_activity, pg_sleep(0.02) \
        WHERE datname = current_database() AND application_name = 'duebridge'";
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(pool.get().unwrap().query_one(count, &[]).unwrap().get::<_, i64>(0) <= 2));
        }
    });
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_pool_can_be_dropped_in_async_code() {
    let pool = Pool::connect(&test_database(), 2).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    assert!(runtime.block_on(runtime.spawn(async move { drop(pool) })).is_ok());
}
