//! A dialect, and the limit on connections that its tables share.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use connector_core::{Error, ErrorKind, Result};
use secrecy::ExposeSecret;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use crate::QueryConfig;
use crate::dialects::{Description, Dialect, Session, TableName, keywords, schema_not_found};

const DEFAULT_CONNECTIONS: usize = 4;
const MAX_CONNECTIONS: usize = 1024;

#[derive(Clone)]
pub(crate) struct Database {
    dialect: Arc<dyn Dialect>,
    permits: Arc<Semaphore>,
    /// A further limit, which other pipelines of this database have too.
    shared: Arc<OnceLock<Arc<Semaphore>>>,
    max_connections: usize,
}

/// A place under both limits.
pub(crate) struct Permit {
    _own: OwnedSemaphorePermit,
    _shared: Option<OwnedSemaphorePermit>,
}

/// A session, and its place under the limit.
pub(crate) struct Connection {
    pub session: Mutex<Box<dyn Session>>,
    _permit: Permit,
}

impl Database {
    pub fn new(config: &QueryConfig, folder: &Path) -> Result<Self> {
        let password = config.password.as_ref().map(ExposeSecret::expose_secret);
        Self::at(config.url.expose_secret(), password, config.max_connections, folder)
    }

    pub fn at(
        url: &str,
        password: Option<&str>,
        max_connections: Option<usize>,
        folder: &Path,
    ) -> Result<Self> {
        let max_connections = max_connections.unwrap_or(DEFAULT_CONNECTIONS);
        if !(1..=MAX_CONNECTIONS).contains(&max_connections) {
            let message = format!("`max_connections` cannot be {max_connections}");
            return Err(Error::config("max_connections", message)
                .with_help(format!("Set it to a whole number from 1 to {MAX_CONNECTIONS}")));
        }
        let dialect = dialect(url, password, folder)?;
        let permits = Arc::new(Semaphore::new(max_connections));
        Ok(Self { dialect, permits, shared: Arc::default(), max_connections })
    }

    pub fn dialect(&self) -> &dyn Dialect {
        self.dialect.as_ref()
    }

    pub fn max_connections(&self) -> usize {
        self.max_connections
    }

    pub fn share_connections(&self, limit: Arc<Semaphore>) {
        self.shared.get_or_init(|| limit);
    }

    /// Waits for room. Whoever holds a connection must not call this, or two tables could each wait
    /// for the other's.
    pub async fn connect(&self, table: &TableName) -> Result<Connection> {
        let closed = |_| Error::internal("the limit on connections was closed");
        let own = self.permits.clone().acquire_owned().await.map_err(closed)?;
        let shared = match self.shared.get() {
            Some(limit) => Some(limit.clone().acquire_owned().await.map_err(closed)?),
            None => None,
        };
        self.connect_in(Permit { _own: own, _shared: shared }, table).await
    }

    /// Room for one more connection, if no table is waiting for it.
    pub fn spare(&self) -> Option<Permit> {
        let own = self.permits.clone().try_acquire_owned().ok()?;
        let shared = match self.shared.get() {
            Some(limit) => Some(limit.clone().try_acquire_owned().ok()?),
            None => None,
        };
        Some(Permit { _own: own, _shared: shared })
    }

    pub async fn connect_in(&self, permit: Permit, table: &TableName) -> Result<Connection> {
        let session = Mutex::new(self.dialect.connect(table.catalog.as_deref()).await?);
        Ok(Connection { session, _permit: permit })
    }

    /// The table as it is now, from a connection of its own.
    pub async fn describe(&self, name: &TableName) -> Result<Description> {
        let mut connection = self.connect(name).await?;
        let session = connection.session.get_mut();
        let described = session.begin(name).await;
        session.close().await;
        described
    }

    /// `name` with the parts that were left out, or none if there is no such table or view.
    pub async fn full_name(&self, name: &TableName) -> Result<Option<TableName>> {
        match self.describe(name).await {
            Ok(table) => Ok(Some(table.name)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            // Its own pass will say that it may not be read.
            Err(error) if error.kind() == ErrorKind::Denied => Ok(Some(name.clone())),
            Err(error) => Err(error),
        }
    }

    /// The tables in the schema of `name`.
    pub async fn list(&self, name: &TableName) -> Result<Vec<String>> {
        let mut connection = self.connect(name).await?;
        let session = connection.session.get_mut();
        let tables = tables_of(session.as_mut(), name).await;
        session.close().await;
        tables
    }
}

async fn tables_of(session: &mut dyn Session, name: &TableName) -> Result<Vec<String>> {
    let schema = name.schema.as_deref();
    let tables = session.tables(schema).await?;
    if !tables.is_empty() {
        return Ok(tables);
    }
    if !session.has_schema(schema).await? {
        return Err(schema_not_found(name));
    }
    tracing::warn!("{name}: the schema has no tables");
    Ok(tables)
}

#[cfg_attr(not(any(feature = "mysql", feature = "postgres")), allow(unused_variables))]
fn dialect(url: &str, password: Option<&str>, folder: &Path) -> Result<Arc<dyn Dialect>> {
    let url = url.trim();
    let url = url.strip_prefix("jdbc:").unwrap_or(url);
    let (scheme, _rest) = match url.split_once(':') {
        _ if keywords::are_used(url) => ("postgresql", url),
        parts => parts.unwrap_or_default(),
    };
    // SQLAlchemy names its driver after a plus.
    match scheme.split('+').next().unwrap_or_default().to_lowercase().as_str() {
        #[cfg(feature = "postgres")]
        "postgres" | "postgresql" => {
            Ok(Arc::new(crate::dialects::postgres::Postgres::new(url, password, folder)?))
        }
        #[cfg(feature = "mysql")]
        "mysql" | "mariadb" => {
            Ok(Arc::new(crate::dialects::mysql::MySql::new(url, password, folder)?))
        }
        #[cfg(feature = "spark")]
        "sc" => Ok(Arc::new(crate::dialects::spark::Spark::new(url, password)?)),
        #[cfg(feature = "sqlite")]
        "sqlite" => Ok(Arc::new(crate::dialects::sqlite::Sqlite::new(_rest, folder)?)),
        _ => Err(Error::config("url", "the URL is not that of a database that this build reads")
            .with_help("Write postgresql://user@host/database, mysql://user@host/database, sqlite:file.db or sc://host")),
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").finish_non_exhaustive()
    }
}
