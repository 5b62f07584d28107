#include "support/array.h"

namespace mantissa::test {

double Array::operator()(const Index& index) const {
  int64_t place = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    place = place * shape[axis] + (shape[axis] == 1 ? 0 : index[index.size() - shape.size() + axis]);
  }
  return values.at(place);
}

void for_each_index(const Shape& shape, const std::function<void(const Index&)>& visit) {
  Index index = Index::filled(shape.size(), 0);
  for (int64_t left = element_count(shape); left > 0; --left) {
    visit(index);
    for (int axis = shape.size() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
  }
}

Array generate(const Shape& shape, const std::function<double(const Index&)>& element) {
  Array array{shape};
  for_each_index(shape, [&](const Index& index) { array.values.push_back(element(index)); });
  return array;
}

Shape common_shape(const std::vector<Array>& arrays) {
  Shape shape;
  for (const Array& array : arrays) {
    while (shape.size() < array.shape.size()) shape.insert(0, 1);
    for (int back = 1; back <= array.shape.size(); ++back) {
      if (shape[shape.size() - back] == 1)
        shape[shape.size() - back] = array.shape[array.shape.size() - back];
    }
  }
  return shape;
}

std::vector<double> along(const Array& array, const Axes& axes, const Index& index) {
  Shape sizes;
  for (const int64_t axis : axes) sizes.push_back(array.shape[axis]);
  Index place = index;
  const auto element = [&](const Index& inner) {
    for (int i = 0; i < axes.size(); ++i) place[axes[i]] = inner[i];
    return array(place);
  };
  return generate(sizes, element).values;
}

}  // namespace mantissa::test
