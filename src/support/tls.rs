//! The one provider of cryptography for HTTP, WebSockets and S3.

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with only a C compiler, and fast"
)]
pub fn install() {
    // Fails only when it has been done already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
