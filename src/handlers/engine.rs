//! One instance of QuickJS with a program in it. It has no clock, file or socket.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{Arc, LazyLock},
};

use rquickjs::{
    CatchResultExt, CaughtError, Coerced, Context, Ctx, Exception, Function, Module, Object,
    Promise, Runtime, Value,
    loader::{ImportAttributes, Loader, Resolver},
    module::Declared,
};

use super::{
    compile,
    events::{self, Event},
    native,
    program::Program,
    worker::{Shared, lock},
};

pub const PUBLIC_MODULE: &str = "squid";
const MEMORY_BYTES: usize = 512 << 20;
const STACK_BYTES: usize = 1 << 20;
/// QuickJS asks whether to go on after every 10,000 calls and turns of loops. Counting those, and
/// not seconds, stops the same handlers on every machine.
const MOST_STEPS: u32 = 20_000;
/// A run that has had so many guesses ends, in case it loops on them.
const MOST_GUESSES: usize = 500_000;

/// squid's own modules, by the names under which they import one another.
static OWN_MODULES: LazyLock<Vec<(String, Result<String, String>)>> = LazyLock::new(|| {
    let sources = [
        ("squid", include_str!("js/squid.ts")),
        ("abi", include_str!("js/abi.ts")),
        ("decimal", include_str!("js/decimal.ts")),
        ("entities", include_str!("js/entities.ts")),
        ("globals", include_str!("js/globals.ts")),
        ("runtime", include_str!("js/runtime.ts")),
        ("values", include_str!("js/values.ts")),
    ];
    sources.map(|(name, text)| (format!("squid:./{name}"), compile::strip_types(name, text))).into()
});

pub struct Engine {
    context: Context,
    program: Arc<Program>,
    knowledge: Shared,
    steps: Rc<Cell<u32>>,
    /// Why promises that nobody awaits have failed.
    rejections: Rc<RefCell<Vec<String>>>,
}

/// The block of the event that a handler failed on, and the words.
pub type Failure = (u64, String);

impl Engine {
    pub fn start(program: Arc<Program>, knowledge: Shared) -> Result<Self, String> {
        let runtime = Runtime::new().map_err(|why| why.to_string())?;
        let steps = Rc::new(Cell::new(0));
        let (counter, known) = (steps.clone(), knowledge.clone());
        runtime.set_memory_limit(MEMORY_BYTES);
        runtime.set_max_stack_size(STACK_BYTES);
        runtime.set_loader(Modules(program.clone()), Modules(program.clone()));
        runtime.set_interrupt_handler(Some(Box::new(move || {
            counter.replace(counter.get() + 1) > MOST_STEPS
                || lock(&known).pass.guesses() > MOST_GUESSES
        })));
        let rejections = Rc::<RefCell<Vec<String>>>::default();
        let (noted, located) = (rejections.clone(), program.clone());
        runtime.set_host_promise_rejection_tracker(Some(Box::new(
            move |_, _, reason, is_handled| {
                let thrown = reason.as_exception();
                let (stack, message) =
                    (thrown.and_then(Exception::stack), thrown.and_then(Exception::message));
                let words = located.locate(
                    &stack.unwrap_or_default(),
                    &message.unwrap_or("a promise was rejected".into()),
                );
                let mut noted = noted.borrow_mut();
                match noted.iter().position(|known| *known == words) {
                    Some(at) if is_handled => drop(noted.remove(at)),
                    _ => noted.extend((!is_handled).then_some(words)),
                }
            },
        )));
        let context = Context::full(&runtime).map_err(|why| why.to_string())?;
        let engine = Self { context, program, knowledge, steps, rejections };
        engine.enter(|ctx| {
            ctx.globals().set("squidNative", native::functions(&ctx, &engine.knowledge)?)?;
            ctx.globals().set("squidLayout", ctx.json_parse(engine.program.layout.as_str())?)?;
            Module::import(&ctx, "squid:./runtime")?.finish::<()>()?;
            Module::import(&ctx, engine.program.entry.as_str())?.finish::<()>()
        })?;
        Ok(engine)
    }

    pub fn handled_tables(&self) -> Result<Vec<String>, String> {
        self.enter(|ctx| own_function(&ctx, "handledTables")?.call(()))
    }

    /// After a guess, failures may come of it, so they are passed over to find what else is
    /// missing.
    pub fn run(&self, events: &[Event<'_>]) -> Result<(), Failure> {
        let has_guessed = || lock(&self.knowledge).pass.guesses() > 0;
        self.context.with(|ctx| {
            let dispatch =
                self.explain(&ctx, own_function(&ctx, "dispatch")).map_err(|why| (0, why))?;
            let (never, ..) = self.explain(&ctx, Promise::new(&ctx)).map_err(|why| (0, why))?;
            for &event in events {
                lock(&self.knowledge).block = event.block();
                self.steps.set(0);
                let outcome = self.explain(&ctx, handle(&ctx, &dispatch, &never, event));
                let rejection = self.rejections.take().pop();
                match outcome.and(rejection.map_or(Ok(()), Err)) {
                    Err(why) if !has_guessed() => {
                        return Err((
                            event.block(),
                            format!("{why}, at the event of {}", event.describe()),
                        ));
                    }
                    Err(_) if self.steps.get() > MOST_STEPS => break,
                    _ => {}
                }
            }
            Ok(())
        })?;
        self.steps.set(0);
        if has_guessed() {
            return Ok(());
        }
        self.enter(|ctx| own_function(&ctx, "flush")?.call(())).map_err(|why| (0, why))
    }

    fn enter<T>(&self, work: impl FnOnce(Ctx<'_>) -> rquickjs::Result<T>) -> Result<T, String> {
        self.context.with(|ctx| self.explain(&ctx, work(ctx.clone())))
    }

    fn explain<T>(&self, ctx: &Ctx<'_>, outcome: rquickjs::Result<T>) -> Result<T, String> {
        outcome.catch(ctx).map_err(|error| {
            let (stack, message) = match error {
                CaughtError::Exception(thrown) => {
                    (thrown.stack(), thrown.message().unwrap_or_default())
                }
                CaughtError::Value(value) if value.is_null() => (None, "out of memory".into()),
                CaughtError::Value(value) => {
                    (None, value.get().map(|Coerced(text)| text).unwrap_or_default())
                }
                CaughtError::Error(rquickjs::Error::WouldBlock) => {
                    (None, "it awaits what never comes".into())
                }
                CaughtError::Error(error) => (None, error.to_string()),
            };
            let message = match message.as_str() {
                _ if self.steps.get() > MOST_STEPS => {
                    "it was stopped after 200 million calls and turns of loops"
                }
                "out of memory" => "it was stopped at 512 MB of memory",
                other => other,
            };
            self.program.locate(&stack.unwrap_or_default(), message)
        })
    }
}

fn own_function<'js>(ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Function<'js>> {
    Module::import(ctx, "squid:./runtime")?.finish::<Object<'js>>()?.get(name)
}

fn handle<'js>(
    ctx: &Ctx<'js>,
    dispatch: &Function<'js>,
    never: &Promise<'js>,
    event: Event<'_>,
) -> rquickjs::Result<()> {
    let row = ctx.json_parse(events::to_json(event.table, event.row))?;
    let returned: Value<'js> = dispatch.call((event.at, row))?;
    returned.as_promise().map_or(Ok(()), |promise| promise.finish())?;
    // Waiting for a promise that never settles runs all the work that the handlers have left.
    match never.finish() {
        Err(rquickjs::Error::WouldBlock) => Ok(()),
        outcome => outcome,
    }
}

struct Modules(Arc<Program>);

impl Resolver for Modules {
    fn resolve<'js>(
        &mut self,
        _: &Ctx<'js>,
        base: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<String> {
        match self.0.module(base) {
            _ if name == PUBLIC_MODULE => Ok("squid:./squid".into()),
            Some(module) => module.imports.get(name).cloned().ok_or_else(|| {
                rquickjs::Error::new_resolving_message(base, name, "use an `import` statement")
            }),
            None if base.starts_with("squid:") && name.starts_with("./") => {
                Ok(format!("squid:{name}"))
            }
            None => Ok(name.into()),
        }
    }
}

impl Loader for Modules {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<Module<'js, Declared>> {
        let own = OWN_MODULES
            .iter()
            .find(|(own, _)| own == name)
            .and_then(|(_, code)| code.as_ref().ok());
        let code = own.or_else(|| Some(&self.0.module(name)?.code));
        Module::declare(
            ctx.clone(),
            name,
            code.ok_or_else(|| rquickjs::Error::new_loading(name))?.as_str(),
        )
    }
}
