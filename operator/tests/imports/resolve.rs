//! Follows a path through `use` declarations to the module that defines its item.

use super::parse::{CRATE_ROOT, Module, ModuleId, Namespace};

/// Names that a macro may mention without defining or importing them.
const PRELUDE: &str = "Self Option Some None Result Ok Err String Vec Box Clone Copy Debug Default \
    PartialEq Eq PartialOrd Ord Hash From Into TryFrom Iterator IntoIterator Fn FnMut FnOnce";

/// What a path leads to.
pub enum Target {
    Module(ModuleId),
    Item { module: ModuleId, name: String },
    OtherCrate,
}

/// Resolves a path that is written in the module `from`. Returns `None` for a name that is no item
/// of the crate, such as a type parameter.
pub fn resolve(
    modules: &[Module],
    from: ModuleId,
    path: &[String],
    namespace: Namespace,
) -> Option<Target> {
    Resolver { modules, pending: Vec::new() }.path(from, path, namespace)
}

struct Resolver<'a> {
    modules: &'a [Module],
    /// The look-ups in progress. Globs can lead back to one of them, which would never end.
    pending: Vec<(ModuleId, String, Namespace)>,
}

impl Resolver<'_> {
    fn path(&mut self, from: ModuleId, path: &[String], namespace: Namespace) -> Option<Target> {
        let mut module = from;
        for (index, name) in path.iter().enumerate() {
            let namespace = if index + 1 == path.len() { namespace } else { Namespace::Type };
            let target = match name.as_str() {
                "crate" => Some(Target::Module(CRATE_ROOT)),
                "self" => Some(Target::Module(module)),
                "super" => self.modules[module].parent.map(Target::Module),
                _ => self.name(module, name, namespace, from),
            };
            match target {
                Some(Target::Module(next)) => module = next,
                None if index == 0 && path.len() > 1 => return Some(Target::OtherCrate),
                // Any further segments name a variant or an associated item.
                other => return other,
            }
        }
        Some(Target::Module(module))
    }

    /// Looks up `name` in `module`, among the names that the module `viewer` may see.
    fn name(
        &mut self,
        module: ModuleId,
        name: &str,
        namespace: Namespace,
        viewer: ModuleId,
    ) -> Option<Target> {
        let key = (module, name.to_owned(), namespace);
        if self.pending.contains(&key) {
            return None;
        }
        self.pending.push(key);
        let target = self.search(module, name, namespace, self.is_within(viewer, module));
        self.pending.pop();
        target
    }

    /// Tries definitions, then named imports, then globs, as the compiler does. Macros come last.
    fn search(
        &mut self,
        id: ModuleId,
        name: &str,
        namespace: Namespace,
        sees_private: bool,
    ) -> Option<Target> {
        let module = &self.modules[id];
        let item = || Target::Item { module: id, name: name.into() };

        let mut definitions = module.definitions.iter().filter(|it| it.is_public || sees_private);
        if let Some(found) = definitions.find(|it| it.name == name && it.namespace == namespace) {
            return Some(found.module.map_or_else(item, Target::Module));
        }

        let uses = || module.uses.iter().filter(|it| it.is_public || sees_private);
        for named in uses().filter(|it| it.name.as_deref() == Some(name)) {
            if let Some(target) = self.path(id, &named.path, namespace) {
                return Some(target);
            }
        }
        for glob in uses().filter(|it| it.name.is_none()) {
            if let Some(Target::Module(source)) = self.path(id, &glob.path, Namespace::Type)
                && let Some(target) = self.name(source, name, namespace, id)
            {
                return Some(target);
            }
        }

        may_define_by_macro(module, name).then(item)
    }

    fn is_within(&self, inner: ModuleId, outer: ModuleId) -> bool {
        std::iter::successors(Some(inner), |id| self.modules[*id].parent).any(|id| id == outer)
    }
}

/// Guesses whether a macro defines the type or constant `name`, since macros are not expanded.
fn may_define_by_macro(module: &Module, name: &str) -> bool {
    name.starts_with(char::is_uppercase)
        && module.names_in_macros.iter().any(|it| it == name)
        && !PRELUDE.split(' ').any(|it| it == name)
        && !module.uses.iter().any(|it| it.name.as_deref() == Some(name))
        && !module.definitions.iter().any(|it| it.name == name)
}
