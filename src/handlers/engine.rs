//! One instance of QuickJS with a program in it. It has no clock, file or socket.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{Arc, LazyLock},
};

use rquickjs::{
    Array, CatchResultExt, CaughtError, Coerced, Context, Ctx, Exception, Function, Module, Object,
    Promise, Runtime, Value,
    loader::{ImportAttributes, Loader, Resolver},
    module::Declared,
};

use super::{
    batch::Slice,
    compile,
    events::{self, Event},
    native,
    program::Program,
    session::HandlerFailure,
    worker::{Shared, lock},
};
use crate::model::table::{Cell as RowCell, Parcel};

pub const PUBLIC_MODULE: &str = "squid";
const MEMORY_BYTES: usize = 512 << 20;
const STACK_BYTES: usize = 1 << 20;
/// QuickJS asks whether to go on after every 10,000 calls and turns of loops. Counting those, and
/// not seconds, stops the same handlers on every machine.
const MOST_STEPS: u32 = 20_000;
/// A run that has had so many guesses ends, in case it loops on them.
const MOST_GUESSES: usize = 500_000;
/// A pass ends with its block once its changes and guesses may take this much, and at once at four
/// times as much.
const PASS_BYTES: usize = 64 << 20;
const WEIGHED_EVERY: usize = 64;

/// squid's own modules, by the names under which they import one another.
static OWN_MODULES: LazyLock<Vec<(String, Result<String, String>)>> = LazyLock::new(|| {
    let sources = [
        ("squid", include_str!("js/squid.ts")),
        ("abi", include_str!("js/abi.ts")),
        ("decimal", include_str!("js/decimal.ts")),
        ("entities", include_str!("js/entities.ts")),
        ("globals", include_str!("js/globals.ts")),
        ("runtime", include_str!("js/runtime.ts")),
        ("slots", include_str!("js/slots.ts")),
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

    /// Returns the first event that it has not run.
    pub fn run(
        &self,
        slice: &Slice,
        is_given_up: impl Fn() -> bool,
    ) -> Result<usize, HandlerFailure> {
        let end = self.context.with(|ctx| self.run_events(&ctx, slice, is_given_up))?;
        self.steps.set(0);
        if !self.has_guessed() {
            self.enter(|ctx| own_function(&ctx, "flush")?.call::<_, ()>(()))
                .map_err(of_no_event)?;
        }
        Ok(end)
    }

    fn has_guessed(&self) -> bool {
        lock(&self.knowledge).pass.guesses() > 0
    }

    /// After a guess, failures may come of it, so they are passed over to find what else is
    /// missing.
    fn run_events(
        &self,
        ctx: &Ctx<'_>,
        Slice { batch, events: wanted }: &Slice,
        is_given_up: impl Fn() -> bool,
    ) -> Result<usize, HandlerFailure> {
        let gate = self.explain(ctx, Gate::new(ctx, batch.tables.len())).map_err(of_no_event)?;
        let (mut first, mut block, mut changed_bytes) = (0, None, 0);
        for part in batch.parts.iter() {
            let own = first..first + part.iter().map(Parcel::len).sum::<usize>();
            first = own.end;
            if own.end <= wanted.start || own.start >= wanted.end {
                continue;
            }
            let rows: Vec<_> = part.iter().map(Parcel::open).collect();
            let mut last_cells = vec![vec![]; rows.len()];
            let events = own.zip(events::in_order(&batch.tables, &rows));
            for (at, event) in events.filter(|(at, _)| wanted.contains(at)) {
                self.steps.set(0);
                if at % WEIGHED_EVERY == 0 {
                    changed_bytes =
                        self.explain(ctx, gate.changed_bytes.call(())).map_err(of_no_event)?;
                }
                let is_same_block = block.replace(event.block()) == block;
                let held = {
                    let mut known = lock(&self.knowledge);
                    known.block = event.block();
                    known.pass.open_bytes + changed_bytes
                };
                if held > PASS_BYTES * if is_same_block { 4 } else { 1 } || is_given_up() {
                    return Ok(at);
                }
                let outcome = self.explain(ctx, gate.handle(event, &mut last_cells[event.at]));
                let rejection = self.rejections.take().pop();
                match outcome.and(rejection.map_or(Ok(()), Err)) {
                    Err(why) if !self.has_guessed() => {
                        let words = format!("{why}, at the event of {}", event.describe());
                        return Err(HandlerFailure { block: event.block(), words });
                    }
                    Err(_) if self.steps.get() > MOST_STEPS => return Ok(at + 1),
                    _ => {}
                }
            }
        }
        Ok(wanted.end)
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

fn of_no_event(words: String) -> HandlerFailure {
    HandlerFailure { block: 0, words }
}

/// The way by which events enter the engine.
struct Gate<'js> {
    dispatch: Function<'js>,
    changed_bytes: Function<'js>,
    never: Promise<'js>,
    /// For each table, the values of its last row.
    values: Vec<Array<'js>>,
}

impl<'js> Gate<'js> {
    fn new(ctx: &Ctx<'js>, tables: usize) -> rquickjs::Result<Self> {
        Ok(Self {
            dispatch: own_function(ctx, "dispatch")?,
            changed_bytes: own_function(ctx, "changedBytes")?,
            never: Promise::new(ctx)?.0,
            values: (0..tables).map(|_| Array::new(ctx.clone())).collect::<Result<_, _>>()?,
        })
    }

    /// Makes only the values that differ from `last`, the cells of the table's row before.
    fn handle<'a>(&self, event: Event<'a>, last: &mut Vec<RowCell<'a>>) -> rquickjs::Result<()> {
        let values = &self.values[event.at];
        for (at, (column, cell)) in
            event.table.columns.iter().zip(event.row.cells(event.table)).enumerate()
        {
            if last.get(at) != Some(&cell) {
                values.set(at, events::value(values.ctx(), column, &cell)?)?;
                match last.get_mut(at) {
                    Some(last) => *last = cell,
                    None => last.push(cell),
                }
            }
        }
        let returned: Value<'js> = self.dispatch.call((event.at, values.clone()))?;
        if !returned.is_undefined() {
            returned.as_promise().map_or(Ok(()), |promise| promise.finish())?;
        }
        // Waiting for a promise that never settles runs all the work that the handlers have left.
        match self.never.finish() {
            Err(rquickjs::Error::WouldBlock) => Ok(()),
            outcome => outcome,
        }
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
