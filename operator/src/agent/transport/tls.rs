//! An agent's key, and TLS with raw public keys (RFC 7250).

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::{rand::SystemRandom, signature::Ed25519KeyPair};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error,
    PeerIncompatible, ServerConfig, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys, Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, ring as provider, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
    version::TLS13,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// Names the greeting and the framing. Agents that share no such name do not connect.
const PROTOCOL: &[u8] = b"localpool/1";

/// A key that exists only in this process's memory.
#[derive(Clone)]
pub struct Identity {
    key: Arc<CertifiedKey>,
    public_key: String,
    provider: Arc<CryptoProvider>,
}

impl Identity {
    pub fn generate() -> Result<Self, Error> {
        let pair = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new())
            .map_err(|_| Error::FailedToGetRandomBytes)?;
        let key = provider::sign::any_eddsa_type(&PrivatePkcs8KeyDer::from(pair.as_ref()))?;
        let public = key.public_key().ok_or(rustls::InconsistentKeys::Unknown)?.to_vec();
        let public_key = encode(&public);
        let key = Arc::new(CertifiedKey::new(vec![public.into()], key));
        // The fastest on processors with AES instructions. Both ends run the same code.
        let cipher_suites = vec![provider::cipher_suite::TLS13_AES_128_GCM_SHA256];
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and kube uses it too")]
        let provider = Arc::new(CryptoProvider { cipher_suites, ..provider::default_provider() });
        Ok(Self { key, public_key, provider })
    }

    /// The public half, as a PoolNode has it.
    pub fn public_key(&self) -> &str {
        &self.public_key
    }

    /// Accepts a client that proves to hold any key. The caller must then check whose that is.
    pub(super) fn acceptor(&self) -> Result<TlsAcceptor, Error> {
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(Arc::new(AnyKey(self.provider.clone())))
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(self.key.clone())));
        (config.alpn_protocols, config.send_tls13_tickets) = (vec![PROTOCOL.into()], 0);
        Ok(Arc::new(config).into())
    }

    /// Connects only to a server that proves to hold `public_key`.
    pub(super) fn connector(&self, public_key: &str) -> Result<TlsConnector, Error> {
        let verifier = OneKey { public_key: public_key.into(), provider: self.provider.clone() };
        let own = AlwaysResolvesClientRawPublicKeys::new(self.key.clone());
        let mut config = ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_client_cert_resolver(Arc::new(own));
        (config.alpn_protocols, config.resumption) =
            (vec![PROTOCOL.into()], Resumption::disabled());
        Ok(Arc::new(config).into())
    }
}

/// Writes a public key as a PoolNode has it.
pub(super) fn encode(public_key: &[u8]) -> String {
    BASE64_STANDARD.encode(public_key)
}

#[derive(Debug)]
struct OneKey {
    public_key: String,
    provider: Arc<CryptoProvider>,
}

#[derive(Debug)]
struct AnyKey(Arc<CryptoProvider>);

/// The part of both verifiers that checks that the peer holds the key which it has sent.
macro_rules! verify_possession {
    ($($provider:tt)+) => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.$($provider)+.signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for OneKey {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match encode(key) == self.public_key {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(CertificateError::ApplicationVerificationFailure.into()),
        }
    }

    verify_possession!(provider);
}

impl ClientCertVerifier for AnyKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    verify_possession!(0);
}
