use std::sync::atomic::{AtomicU32, Ordering};

use duebridge_storage::postgres::Pool;

/// Makes an empty database on the server that `DUEBRIDGE_TEST_POSTGRES` names, and gives its URL.
pub fn test_database() -> String {
    static MADE: AtomicU32 = AtomicU32::new(0);
    let server = std::env::var("DUEBRIDGE_TEST_POSTGRES").expect("run by `cargo xtask interop postgres`");
    let (start, _) = server.rsplit_once('/').expect("the URL names a database");
    let second = jiff::Timestamp::now().as_second();
    let name = format!("test_{second}_{}_{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
    let url = format!("{start}/{name}");
    // On a thread of its own, so that an async test may call this.
    let create = std::thread::spawn(move || {
        let pool = Pool::connect(&server, 1).expect("the server answers");
        pool.get().expect("the server answers").batch_execute(&format!("CREATE DATABASE {name}"))
    });
    create.join().expect("the server answers").expect("the user may create databases");
    url
}

/// The same through PgBouncer, where another client has left statements under the names that our driver would use.
pub fn pooled_test_database() -> String {
    let port = std::env::var("DUEBRIDGE_TEST_PGBOUNCER_PORT").expect("run by `cargo xtask interop postgres`");
    let direct = test_database();
    let (server, name) = direct.rsplit_once('/').expect("the URL names a database");
    let (host, _) = server.rsplit_once(':').expect("the URL has a port");
    let url = format!("{host}:{port}/{name}");
    let statements: String = (0..2000).map(|number| format!("PREPARE s{number} AS SELECT;")).collect();
    let neighbor = Pool::connect(&url, 1).expect("PgBouncer answers");
    neighbor.get().expect("PgBouncer answers").batch_execute(&statements).expect("the names are free");
    url
}
