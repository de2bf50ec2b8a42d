//! Prints a line for each Job that finishes, using nothing but a NATS client and JSON.
//!
//! `cargo run --example finished_jobs -- nats://127.0.0.1:4222`

use futures::StreamExt;
use serde_json::Value;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), async_nats::Error> {
    let url = std::env::args().nth(1).unwrap_or_else(|| "nats://127.0.0.1:4222".into());
    let mut options = async_nats::ConnectOptions::new();
    if let (Ok(user), Ok(password)) = (std::env::var("NATS_USER"), std::env::var("NATS_PASSWORD")) {
        options = options.user_and_password(user, password);
    }
    let client = options.connect(url).await?;
    let mut messages = client.subscribe("jobwright.v1.job.finished.>").await?;
    while let Some(message) = messages.next().await {
        let record: Value = serde_json::from_slice(&message.payload).unwrap_or_default();
        if record["version"] == 1 {
            let job = &record["job"];
            println!("{} in {}: {}", job["name"], job["namespace"], record["outcome"]);
        }
    }
    Ok(())
}
