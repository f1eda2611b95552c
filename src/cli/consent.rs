//! A yes or a no, on stdin.

use std::{io, sync::LazyLock};

use tokio::sync::watch;

/// Read from the first question on, so that a late answer to one question cannot settle the next.
static ANSWERS: LazyLock<watch::Receiver<bool>> = LazyLock::new(|| {
    let (tell, answers) = watch::channel(false);
    std::thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            tell.send_replace(matches!(line.trim().to_lowercase().as_str(), "y" | "yes"));
        }
    });
    answers
});

/// Waits for the next line. Safe to cancel.
pub async fn is_given() -> bool {
    let is_first = LazyLock::get(&ANSWERS).is_none();
    let mut answers = ANSWERS.clone();
    if !is_first {
        answers.mark_unchanged();
    }
    answers.changed().await.is_ok() && *answers.borrow()
}
