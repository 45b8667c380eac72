//! The certificate and key files that a session's properties name.

use std::ffi::{CStr, CString};
use std::path::Path;

use connector_core::Result;
use tempfile::TempDir;

use crate::options::{KEY_STORE, MAX_PASSWORD_BYTES, Properties, TRUST_STORE, c_setting};
use crate::stores::{pem, unwritable, write};
use crate::{Auth, ConnectOptions, Store};

const MAX_PATH_BYTES: usize = 4096;

impl ConnectOptions {
    /// Adds the properties that name files. Those that had to be made are in the folder returned,
    /// which only this user can enter.
    pub(crate) fn add_stores(&self, properties: &mut Properties) -> Result<Option<TempDir>> {
        if !self.uses_tls() {
            return Ok(None);
        }
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let scratch =
            tempfile::Builder::new().permissions(private).tempdir().map_err(unwritable)?;
        if self.verifies_tls() {
            let folder = scratch.path().join("trusted");
            self.write_trusted_certificates(&folder)?;
            properties.push(path_property(c"SESSION_SSL_TRUST_STORE_DIR", TRUST_STORE, &folder)?);
        } else {
            tracing::warn!(
                "the broker's TLS certificate is not checked, so anyone on the way can read the login and the messages"
            );
        }
        if let Auth::Certificate { store, key, .. } = &self.auth {
            // The library would log whatever stands in place of a file that it cannot read.
            let key = key.as_ref().map(|key| Store::new(key).with_password(store.password()));
            if let Some(key) = &key {
                key.check_readable("solace.apiProperties.SSL_CLIENT_PRIVATE_KEY_FILE")?;
            }
            let chain = store.identity(KEY_STORE, scratch.path())?;
            let key = key.as_ref().unwrap_or(&chain);
            properties.extend([
                path_property(c"SESSION_SSL_CLIENT_CERTIFICATE_FILE", KEY_STORE, chain.path())?,
                path_property(c"SESSION_SSL_CLIENT_PRIVATE_KEY_FILE", KEY_STORE, key.path())?,
            ]);
            let password = c_setting(KEY_STORE, key.password(), MAX_PASSWORD_BYTES)?;
            if !password.is_empty() {
                properties.push((c"SESSION_SSL_CLIENT_PRIVATE_KEY_FILE_PASSWORD", password));
            }
        }
        Ok(Some(scratch))
    }

    fn write_trusted_certificates(&self, folder: &Path) -> Result<()> {
        let certificates = match &self.trust_store {
            Some(store) => store.certificates(TRUST_STORE)?,
            None => {
                let system = rustls_native_certs::load_native_certs();
                system.certs.iter().map(|der| der.to_vec()).collect()
            }
        };
        std::fs::create_dir(folder).map_err(unwritable)?;
        for (number, der) in certificates.iter().enumerate() {
            write(&folder.join(format!("{number}.pem")), &pem("CERTIFICATE", der))?;
        }
        Ok(())
    }
}

/// The property `name`, with a path that comes from the setting `key`.
fn path_property(name: &'static CStr, key: &str, path: &Path) -> Result<(&'static CStr, CString)> {
    Ok((name, c_setting(key, &path.to_string_lossy(), MAX_PATH_BYTES)?))
}
