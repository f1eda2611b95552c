//! GraphQL lets a type require a field that its interface leaves nullable. async-graphql checks
//! this the wrong way round, so it is told a stricter interface, and its introspection is put
//! right.

use async_graphql::{Value, dynamic::TypeRef};

use super::type_ref;
use crate::api::model::{Model, Role, Type};

/// The type of an interface's field, non-null wherever any of its types has it so.
pub(super) fn strictest(model: &Model, interface: &Type, field: &str) -> TypeRef {
    let members = model.types.values().filter(|ty| ty.interfaces.contains(&interface.name));
    let theirs = members.filter_map(|member| member.fields.get(field)).map(type_ref);
    theirs.fold(type_ref(&interface.fields[field]), stricter)
}

fn stricter(ours: TypeRef, theirs: TypeRef) -> TypeRef {
    use TypeRef::{List, NonNull};
    match (ours, theirs) {
        (NonNull(ours), NonNull(theirs)) => NonNull(stricter(*ours, *theirs).into()),
        (NonNull(ours), theirs) => NonNull(stricter(*ours, theirs).into()),
        (ours, NonNull(theirs)) => NonNull(stricter(ours, *theirs).into()),
        (List(ours), List(theirs)) => List(stricter(*ours, *theirs).into()),
        (ours, _) => ours,
    }
}

/// Gives the interfaces in an introspection's answer the types that they declare.
pub fn restore_interfaces(model: &Model, answer: &mut Value) {
    let interface = name_in(answer).and_then(|name| model.types.get(name));
    if let Some(interface) = interface.filter(|ty| matches!(ty.role, Role::Interface))
        && let Some(Value::List(fields)) = member(answer, "fields")
    {
        for field in fields {
            let found = name_in(field).and_then(|name| interface.fields.get_key_value(name));
            if let Some(((name, declared), told)) = found.zip(member(field, "type")) {
                loosen(told, &strictest(model, interface, name), &type_ref(declared));
            }
        }
    }
    match answer {
        Value::List(items) => items.iter_mut().for_each(|item| restore_interfaces(model, item)),
        Value::Object(members) => members.values_mut().for_each(|it| restore_interfaces(model, it)),
        _ => {}
    }
}

/// Removes from the description of `strict` the wrappers that `declared` lacks.
fn loosen(told: &mut Value, strict: &TypeRef, declared: &TypeRef) {
    use TypeRef::{List, NonNull};
    let Some(inner) = member(told, "ofType") else { return };
    match (strict, declared) {
        (NonNull(strict), NonNull(declared)) | (List(strict), List(declared)) => {
            loosen(inner, strict, declared);
        }
        (NonNull(strict), _) => {
            *told = std::mem::take(inner);
            loosen(told, strict, declared);
        }
        _ => {}
    }
}

fn name_in(object: &Value) -> Option<&str> {
    let Value::Object(members) = object else { return None };
    if let Value::String(name) = members.get("name")? { Some(name) } else { None }
}

fn member<'a>(object: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    if let Value::Object(members) = object { members.get_mut(key) } else { None }
}
