//! The types of a route's query, body and answer, as OpenAPI has them.

use utoipa::openapi::path::{OperationBuilder, ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::schema::{ArrayBuilder, Schema};
use utoipa::openapi::{Content, Ref, RefOr, Required, Response, ResponseBuilder};
use utoipa::{IntoParams, PartialSchema, ToSchema};

pub const JSON: &str = "application/json";

#[derive(Default)]
pub struct Signature {
    pub operation: OperationBuilder,
    /// Those that the operation refers to.
    pub schemas: Vec<(String, RefOr<Schema>)>,
}

impl Signature {
    pub fn query<T: IntoParams>(self) -> Self {
        self.with(|operation| operation.parameters(Some(T::into_params(|| Some(ParameterIn::Query)))))
    }

    /// A query of one optional `true` or `false`.
    pub fn flag(self, name: &str, description: &str) -> Self {
        let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Query).required(Required::False);
        self.with(|operation| {
            operation.parameter(parameter.description(Some(description)).schema(Some(bool::schema())))
        })
    }

    pub fn body<T: ToSchema>(mut self) -> Self {
        let content = Content::new(Some(self.refer::<T>()));
        let body = RequestBodyBuilder::new().required(Some(Required::True)).content(JSON, content).build();
        self.with(|operation| operation.request_body(Some(body)))
    }

    pub fn answer<T: ToSchema>(self) -> Self {
        self.answer_as::<T>(JSON)
    }

    pub fn answer_as<T: ToSchema>(mut self, media_type: &str) -> Self {
        let schema = self.refer::<T>();
        self.ok(media_type, schema)
    }

    /// An answer that is a list.
    pub fn list<T: ToSchema>(mut self) -> Self {
        let list = ArrayBuilder::new().items(self.refer::<T>()).build();
        self.ok(JSON, Schema::Array(list).into())
    }

    /// An answer with no body.
    pub fn done(self) -> Self {
        self.with(|operation| operation.response("204", Response::new("Done")))
    }

    fn ok(self, media_type: &str, schema: RefOr<Schema>) -> Self {
        let response = ResponseBuilder::new().description("OK").content(media_type, Content::new(Some(schema)));
        self.with(|operation| operation.response("200", response))
    }

    fn refer<T: ToSchema>(&mut self) -> RefOr<Schema> {
        self.schemas.push((T::name().into(), T::schema()));
        T::schemas(&mut self.schemas);
        Ref::from_schema_name(T::name()).into()
    }

    fn with(self, change: impl FnOnce(OperationBuilder) -> OperationBuilder) -> Self {
        Self { operation: change(self.operation), schemas: self.schemas }
    }
}
