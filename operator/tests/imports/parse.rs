//! Reads a crate's modules: what each defines, what it imports, and which paths it mentions.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Expr, ExprLit, Item, ItemMod, Lit, UseTree, Visibility};

/// An index into the list that [`read_modules`] returns.
pub type ModuleId = usize;
pub const CRATE_ROOT: ModuleId = 0;

/// Rust keeps these apart, so that a module and a function can have the same name.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Namespace {
    Type,
    Value,
    Macro,
}

pub const ANY_NAMESPACE: &[Namespace] = &[Namespace::Type, Namespace::Value, Namespace::Macro];

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    pub parent: Option<ModuleId>,
    pub definitions: Vec<Definition>,
    /// A `use` inside a function is listed as if it applied to the whole module.
    pub uses: Vec<Use>,
    pub mentions: Vec<Mention>,
    /// The names in the module's top-level macros. Expanding the macros may define any of them.
    pub names_in_macros: Vec<String>,
}

pub struct Definition {
    pub name: String,
    pub namespace: Namespace,
    pub is_public: bool,
    /// Set if the item is a module.
    pub module: Option<ModuleId>,
}

pub struct Use {
    pub path: Vec<String>,
    /// The name that it brings into scope. A glob has none.
    pub name: Option<String>,
    pub is_public: bool,
}

/// A path in the code, outside any `use`.
pub struct Mention {
    pub path: Vec<String>,
    /// Where its last segment may be defined.
    pub namespaces: &'static [Namespace],
}

/// Parses the file `root` and every module that it declares, at any depth.
pub fn read_modules(root: &Path) -> Vec<Module> {
    let mut modules = Vec::new();
    add_file(&mut modules, None, root, root.parent().unwrap());
    modules
}

/// Adds the module in `file`. The files of its child modules are in `dir`.
fn add_file(
    modules: &mut Vec<Module>,
    parent: Option<ModuleId>,
    file: &Path,
    dir: &Path,
) -> ModuleId {
    let source = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    let syntax = syn::parse_file(&source).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    add_module(modules, parent, &file.canonicalize().unwrap(), dir, &syntax.items)
}

fn add_module(
    modules: &mut Vec<Module>,
    parent: Option<ModuleId>,
    file: &Path,
    dir: &Path,
    items: &[Item],
) -> ModuleId {
    let id = modules.len();
    modules.push(Module { file: file.into(), parent, ..Module::default() });
    for item in items {
        if let Item::Mod(declaration) = item {
            let child = add_child(modules, id, dir, declaration);
            modules[id].definitions.push(Definition {
                name: declaration.ident.to_string(),
                namespace: Namespace::Type,
                is_public: is_public(&declaration.vis),
                module: Some(child),
            });
        } else {
            define(&mut modules[id], item);
            Collector { module: &mut modules[id], variables: Vec::new() }.visit_item(item);
        }
    }
    id
}

fn add_child(
    modules: &mut Vec<Module>,
    parent: ModuleId,
    parent_dir: &Path,
    declaration: &ItemMod,
) -> ModuleId {
    let parent_file = modules[parent].file.clone();
    let dir = parent_dir.join(declaration.ident.to_string());
    if let Some((_, items)) = &declaration.content {
        return add_module(modules, Some(parent), &parent_file, &dir, items);
    }
    if let Some(path) = path_attribute(declaration) {
        let file = parent_file.with_file_name(path);
        return add_file(modules, Some(parent), &file, file.parent().unwrap());
    }
    let beside = dir.with_extension("rs");
    let file = if beside.exists() { beside } else { dir.join("mod.rs") };
    add_file(modules, Some(parent), &file, &dir)
}

/// Returns the value of `#[path = "..."]`.
fn path_attribute(declaration: &ItemMod) -> Option<String> {
    let attribute = declaration.attrs.iter().find(|it| it.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

fn is_public(visibility: &Visibility) -> bool {
    !matches!(visibility, Visibility::Inherited)
}

/// Records the name that `item` defines, if it defines one.
fn define(module: &mut Module, item: &Item) {
    use Namespace::{Macro, Type, Value};
    let (name, is_public, namespaces): (_, _, &[_]) = match item {
        Item::Const(it) => (&it.ident, is_public(&it.vis), &[Value]),
        Item::Enum(it) => (&it.ident, is_public(&it.vis), &[Type]),
        Item::Fn(it) => (&it.sig.ident, is_public(&it.vis), &[Value]),
        Item::Static(it) => (&it.ident, is_public(&it.vis), &[Value]),
        Item::Struct(it) => (&it.ident, is_public(&it.vis), &[Type, Value]),
        Item::Trait(it) => (&it.ident, is_public(&it.vis), &[Type]),
        Item::Type(it) => (&it.ident, is_public(&it.vis), &[Type]),
        Item::Union(it) => (&it.ident, is_public(&it.vis), &[Type]),
        Item::Macro(it) => {
            module.names_in_macros.extend(paths_in(it.mac.tokens.clone()).into_iter().flatten());
            let Some(name) = &it.ident else { return };
            (name, true, &[Macro])
        }
        _ => return,
    };
    for &namespace in namespaces {
        let name = name.to_string();
        module.definitions.push(Definition { name, namespace, is_public, module: None });
    }
}

/// Finds what looks like a path in the arguments of a macro, which have no syntax tree.
fn paths_in(tokens: TokenStream) -> Vec<Vec<String>> {
    let mut paths: Vec<Vec<String>> = Vec::new();
    // The punctuation since the last other token, with a space after each whole operator.
    let mut punctuation = String::new();
    let mut after_name = false;
    for token in tokens {
        match &token {
            TokenTree::Punct(mark) => {
                punctuation.push(mark.as_char());
                punctuation.extend((mark.spacing() == Spacing::Alone).then_some(' '));
                continue;
            }
            TokenTree::Ident(name) if after_name && punctuation == ":: " => {
                paths.last_mut().unwrap().push(name.to_string());
            }
            // A field or a method.
            TokenTree::Ident(_) if punctuation == ". " || punctuation == "?. " => {}
            TokenTree::Ident(name) => paths.push(vec![name.to_string()]),
            TokenTree::Group(group) => paths.extend(paths_in(group.stream())),
            TokenTree::Literal(_) => {}
        }
        after_name = matches!(token, TokenTree::Ident(_)) && !paths.is_empty();
        punctuation.clear();
    }
    paths
}

/// Walks one item, and adds its `use` declarations and its paths to the module.
struct Collector<'a> {
    module: &'a mut Module,
    /// The local variables in scope. They hide items of the same name.
    variables: Vec<String>,
}

impl Collector<'_> {
    fn mention(&mut self, path: Vec<String>, namespaces: &'static [Namespace]) {
        let is_variable = matches!(&path[..], [name] if self.variables.contains(name));
        if !is_variable {
            self.module.mentions.push(Mention { path, namespaces });
        }
    }

    fn add_use(&mut self, mut path: Vec<String>, tree: &UseTree, is_public: bool) {
        let (last, alias) = match tree {
            UseTree::Path(it) => {
                path.push(it.ident.to_string());
                return self.add_use(path, &it.tree, is_public);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.add_use(path.clone(), it, is_public));
            }
            UseTree::Glob(_) => return self.module.uses.push(Use { path, name: None, is_public }),
            UseTree::Name(it) => (&it.ident, None),
            UseTree::Rename(it) => (&it.ident, Some(it.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        let name = alias.or_else(|| path.last().cloned());
        self.module.uses.push(Use { path, name, is_public });
    }

    /// Runs `walk`, then forgets the variables that it met.
    fn in_scope(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = self.variables.len();
        walk(self);
        self.variables.truncate(outer);
    }
}

fn segments(path: &syn::Path) -> Vec<String> {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

impl Visit<'_> for Collector<'_> {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Vec::new(), &item.tree, is_public(&item.vis));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(segments(path), &[Namespace::Type, Namespace::Value]);
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.mention(segments(&call.path), &[Namespace::Macro]);
        for path in paths_in(call.tokens.clone()) {
            self.mention(path, ANY_NAMESPACE);
        }
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        let name = pattern.ident.to_string();
        if name.starts_with(char::is_uppercase) {
            self.mention(vec![name], &[Namespace::Value]);
        } else {
            self.variables.push(name);
        }
        visit::visit_pat_ident(self, pattern);
    }

    /// Visits the value first, since `let claim = claim()` calls a function.
    fn visit_local(&mut self, local: &syn::Local) {
        local.init.iter().for_each(|init| self.visit_local_init(init));
        self.visit_pat(&local.pat);
    }

    fn visit_block(&mut self, block: &syn::Block) {
        self.in_scope(|this| visit::visit_block(this, block));
    }

    fn visit_arm(&mut self, arm: &syn::Arm) {
        self.in_scope(|this| visit::visit_arm(this, arm));
    }

    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        self.in_scope(|this| visit::visit_expr_closure(this, closure));
    }

    fn visit_impl_item(&mut self, item: &syn::ImplItem) {
        self.in_scope(|this| visit::visit_impl_item(this, item));
    }

    /// Skips attributes, whose words (`test`, `path`, `doc`) are not the crate's items.
    fn visit_attribute(&mut self, _: &syn::Attribute) {}

    /// Skips the path in `pub(in path)`.
    fn visit_visibility(&mut self, _: &Visibility) {}
}
