//! A fixture's answers, in place of nodes and the web.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, PoisonError},
};

use super::{fetch::Page, knowledge::Question};

/// As the block of a read, it stands for every block.
pub const ANY_BLOCK: u64 = u64::MAX;

#[derive(Default)]
pub struct Given {
    answers: HashMap<Question, Option<Arc<str>>>,
    /// They may have come of a guess, so they only count once their answer is stored.
    unanswered: Mutex<BTreeSet<Question>>,
}

impl Given {
    /// `None` is a revert.
    pub fn add(&mut self, question: Question, answer: Option<Arc<str>>) {
        self.answers.insert(question, answer);
    }

    pub fn add_page(&mut self, url: String, status: u16, text: &str) {
        self.add(Question::Page(url), Some(Page::new(status, text.as_bytes()).to_json()));
    }

    pub fn take_unanswered(&self) -> BTreeSet<Question> {
        std::mem::take(&mut self.unanswered.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Where none is given, a read reverts and a page is unreachable.
    pub(super) fn answer(&self, question: &Question) -> Option<Arc<str>> {
        let (general, failure) = match question.clone() {
            Question::Read { to, data, .. } => {
                (Question::Read { block: ANY_BLOCK, to, data }, None)
            }
            page => (page, Some(Page::default().to_json())),
        };
        let found = self.answers.get(question).or(self.answers.get(&general));
        found.cloned().unwrap_or_else(|| {
            self.unanswered.lock().unwrap_or_else(PoisonError::into_inner).insert(question.clone());
            failure
        })
    }
}
