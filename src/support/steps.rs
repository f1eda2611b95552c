//! A stream that is written as a struct with named steps.

use futures_util::stream::{self, BoxStream};

pub trait Steps: Send + Sized + 'static {
    type Item;
    type Error;

    /// `None` ends the stream, and so does an error.
    fn next(&mut self) -> impl Future<Output = Result<Option<Self::Item>, Self::Error>> + Send;

    fn into_stream(self) -> BoxStream<'static, Result<Self::Item, Self::Error>> {
        Box::pin(stream::try_unfold(self, |mut steps| async move {
            Ok(steps.next().await?.map(|item| (item, steps)))
        }))
    }
}
