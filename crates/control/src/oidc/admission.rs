//! From a person's claims to their role and projects.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::SignInError;
use crate::Role;
use crate::limits::shortened;

/// Among a person's projects, it stands for all.
const ALL_PROJECTS: &str = "*";

/// Which claims let somebody in.
pub struct Admission {
    /// A claim's name, or a path with dots such as `realm_access.roles`.
    pub roles_claim: String,
    /// The value of that claim which makes an employee.
    pub employee_role: String,
    pub viewer_role: String,
    /// Without it, everybody has all projects.
    pub projects_claim: Option<String>,
}

/// Somebody whom the provider has vouched for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Person {
    pub subject: String,
    pub name: String,
    pub role: Role,
    /// None is all.
    pub projects: Option<Vec<String>>,
}

/// A name may itself hold dots, as in `https://example.com/roles`.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |value, part| value.get(part)))
}

fn values(claims: &Value, name: &str) -> Vec<String> {
    let found = claim(claims, name);
    let list = found.and_then(Value::as_array).map_or(found.into_iter().collect(), Vec::from_iter);
    list.into_iter().filter_map(Value::as_str).map(|value| value.trim().to_owned()).collect()
}

impl Admission {
    pub(super) fn lacks_a_claim(&self, claims: &Value) -> bool {
        self.projects_claim.iter().chain([&self.roles_claim]).any(|name| claim(claims, name).is_none())
    }

    pub(super) fn admit(&self, claims: &Value) -> Result<Person, SignInError> {
        let text = |name: &str| {
            claims[name].as_str().map(|text| shortened(&text.replace(char::is_control, " "), 100))
        };
        let subject = text("sub").unwrap_or_default();
        let name =
            ["email", "preferred_username", "name"].into_iter().find_map(text).unwrap_or(subject.clone());
        let Self { roles_claim, employee_role, viewer_role, .. } = self;
        let role = match values(claims, roles_claim) {
            roles if roles.contains(employee_role) => Role::Employee,
            roles if roles.contains(viewer_role) => Role::Viewer,
            _ => {
                return Err(SignInError::NotAdmitted(format!(
                    "the account {name} has no role here. Ask for `{employee_role}` or `{viewer_role}` in its claim `{roles_claim}`"
                )));
            }
        };
        let projects = self.projects_claim.as_ref().map(|claim| (claim, values(claims, claim)));
        if let Some((claim, _)) = projects.as_ref().filter(|(_, projects)| projects.is_empty()) {
            return Err(SignInError::NotAdmitted(format!(
                "the account {name} has no project here. Ask for a project's name, or `{ALL_PROJECTS}`, in its claim `{claim}`"
            )));
        }
        let projects =
            projects.map(|(_, projects)| projects).filter(|all| all.iter().all(|it| it != ALL_PROJECTS));
        Ok(Person { subject, name, role, projects })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_role_and_projects_come_only_from_their_claims() {
        let admit = |roles_claim: &str, claims: Value| {
            let settings = Admission {
                roles_claim: roles_claim.into(),
                employee_role: "e".into(),
                viewer_role: "v".into(),
                projects_claim: Some("projects".into()),
            };
            settings.admit(&claims).ok().map(|person| (person.role, person.projects))
        };
        let all = |role| Some((role, None));
        assert_eq!(
            admit("a.roles", json!({"a": {"roles": ["v", "e"]}, "projects": "*"})),
            all(Role::Employee)
        );
        assert_eq!(
            admit("https://a.b/r", json!({"https://a.b/r": "v", "projects": ["x", "*"]})),
            all(Role::Viewer)
        );
        assert_eq!(
            admit("r", json!({"r": "e", "projects": "x"})),
            Some((Role::Employee, Some(vec!["x".into()])))
        );
        for claims in [
            json!({"r": "e"}),
            json!({"r": "e", "projects": []}),
            json!({"r": ["ev"], "e": "e", "projects": "*"}),
        ] {
            assert_eq!(admit("r", claims), None);
        }
    }
}
