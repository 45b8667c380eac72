//! Trust stores and key stores, turned into the PEM files that the library reads.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use connector_core::{Error, Result};
use p12_keystore::{KeyStore, Pkcs12Archive, Pkcs12ImportPolicy};
use pkcs8::pkcs5::pbes2::Parameters;
use pkcs8::{PrivateKeyInfoRef, SecretDocument};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

const JKS_MAGIC: &[u8] = &[0xfe, 0xed, 0xfe, 0xed];
const JCEKS_MAGIC: &[u8] = &[0xce, 0xce, 0xce, 0xce];

/// Certificates or a key on disk: a PEM, DER or PKCS#12 file, or a folder of PEM certificates.
#[derive(Clone, Debug)]
pub struct Store {
    path: PathBuf,
    password: SecretString,
}

enum Content {
    Pem(Vec<u8>),
    Der(Vec<u8>),
}

impl Store {
    /// The store at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), password: SecretString::default() }
    }

    /// Sets the password of a PKCS#12 file, or of an encrypted key in PEM.
    #[must_use]
    pub fn with_password(self, password: impl Into<SecretString>) -> Self {
        Self { password: password.into(), ..self }
    }

    pub(crate) fn or_password(self, password: Option<String>) -> Self {
        match password {
            Some(password) if self.password().is_empty() => self.with_password(password),
            _ => self,
        }
    }

    /// Every certificate in it, as DER. `key` is the setting that named it.
    pub(crate) fn certificates(&self, key: &str) -> Result<Vec<Vec<u8>>> {
        let found: Vec<_> = if self.path.is_dir() {
            rustls_native_certs::load_certs_from_paths(None, Some(&self.path))
                .certs
                .iter()
                .map(|der| der.to_vec())
                .collect()
        } else {
            match self.read(key)? {
                Content::Pem(pem) => {
                    CertificateDer::pem_slice_iter(&pem).flatten().map(|der| der.to_vec()).collect()
                }
                Content::Der(der) if p12_keystore::Certificate::from_der(&der).is_ok() => vec![der],
                Content::Der(der) => {
                    let archive = Pkcs12Archive::from_pkcs12(&der, self.password.expose_secret());
                    archive
                        .map_err(|cause| self.not_pkcs12(key, cause))?
                        .certs
                        .iter()
                        .map(|bag| bag.cert.as_der().to_vec())
                        .collect()
                }
            }
        };
        if found.is_empty() {
            Err(self.fault(
                key,
                "holds no certificate",
                "Give it the CA's certificate, in PEM or PKCS#12",
            ))
        } else {
            Ok(found)
        }
    }

    /// A PEM store with the chain and the key: this one, or one made in `scratch`. A process that is
    /// killed leaves that file behind, so its key has a random password that only the result holds.
    pub(crate) fn identity(&self, key: &str, scratch: &Path) -> Result<Self> {
        let Content::Der(der) = self.read(key)? else { return Ok(self.clone()) };
        let store =
            KeyStore::from_pkcs12(&der, self.password.expose_secret(), Pkcs12ImportPolicy::Strict);
        let store = store.map_err(|cause| self.not_pkcs12(key, cause))?;
        let (_, chain) = store.private_key_chain().ok_or_else(|| {
            self.fault(key, "holds no private key with a certificate", "Export both into it")
        })?;
        let password = Uuid::new_v4().to_string();
        let encrypted = encrypt(chain.key().as_der(), &password).map_err(|cause| {
            self.fault(key, "holds a private key that cannot be read", "Export it again")
                .with_source(cause.to_string())
        })?;
        let mut text = pem("ENCRYPTED PRIVATE KEY", encrypted.as_bytes());
        for certificate in chain.certs() {
            text += &pem("CERTIFICATE", certificate.as_der());
        }
        Ok(Self::new(write(&scratch.join("client.pem"), &text)?).with_password(password))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn check_readable(&self, key: &str) -> Result<()> {
        self.read(key).map(drop)
    }

    pub(crate) fn password(&self) -> &str {
        self.password.expose_secret()
    }

    fn read(&self, key: &str) -> Result<Content> {
        let bytes = std::fs::read(&self.path).map_err(|cause| {
            self.fault(key, "cannot be read", "Check the path, and this user's rights")
                .with_source(cause)
        })?;
        match bytes[..] {
            _ if bytes.starts_with(JKS_MAGIC) || bytes.starts_with(JCEKS_MAGIC) => {
                let from = &self.path;
                let to = self.path.with_extension("p12");
                let help = format!(
                    "Convert it, and use the new file: keytool -importkeystore -srckeystore {from:?} -destkeystore {to:?} -deststoretype PKCS12"
                );
                Err(self.fault(key, "is a Java key store (JKS), which Weir does not read", &help))
            }
            // An ASN.1 sequence with a long or open length, which no text starts with.
            [0x30, 0x80..=0x84, ..] => Ok(Content::Der(bytes)),
            _ => Ok(Content::Pem(bytes)),
        }
    }

    fn not_pkcs12(&self, key: &str, cause: p12_keystore::error::Error) -> Error {
        self.fault(key, "cannot be opened as PKCS#12", "Check its password")
            .with_source(cause.to_string())
    }

    fn fault(&self, key: &str, fault: &str, help: &str) -> Error {
        if self.path.to_string_lossy().contains("-----BEGIN") {
            return Error::config(key, format!("`{key}` holds PEM text, and must be a path"))
                .with_help("Put the text in a file, and give that file's path");
        }
        Error::config(key, format!("the store {:?} {fault}", self.path)).with_help(help)
    }
}

/// `password` is random, so one round of hashing is enough.
fn encrypt(key: &[u8], password: &str) -> pkcs8::Result<SecretDocument> {
    let salt = Uuid::new_v4().into_bytes();
    let iv = Uuid::new_v4().into_bytes();
    let parameters = Parameters::generate_pbkdf2_sha256_aes256cbc(1, &salt, iv)?;
    PrivateKeyInfoRef::try_from(key)?.encrypt_with_params(parameters, password)
}

pub(crate) fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

pub(crate) fn write(path: &Path, text: &str) -> Result<PathBuf> {
    std::fs::write(path, text).map(|()| path.to_owned()).map_err(unwritable)
}

pub(crate) fn unwritable(cause: std::io::Error) -> Error {
    Error::new(
        connector_core::ErrorKind::Storage,
        "STORAGE_FAILED",
        "cannot write certificates to a temporary folder for Solace's library",
    )
    .with_help("Set TMPDIR to a folder that this user can write to")
    .with_source(cause)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_in_place_of_its_file_is_not_repeated() {
        let store = super::Store::new("-----BEGIN PRIVATE KEY-----\ns3cret");
        let error = store.identity("key", "unused".as_ref()).unwrap_err();
        assert!(!format!("{error:?}").contains("s3cret"), "{error:?}");
    }
}
